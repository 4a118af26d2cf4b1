"""Run by the Python that has MediaPipe: MODEL WAV... -> a line of JSON scores for each file."""

import json
import sys

import soundfile
from mediapipe.tasks.python import BaseOptions, audio
from mediapipe.tasks.python.components.containers import AudioData

options = audio.AudioClassifierOptions(BaseOptions(model_asset_path=sys.argv[1]))
with audio.AudioClassifier.create_from_options(options) as classifier:
    for path in sys.argv[2:]:
        waveform, rate = soundfile.read(path, dtype="float32")
        (result,) = classifier.classify(AudioData.create_from_array(waveform, rate))
        (head,) = result.classifications
        print(json.dumps({one.category_name: one.score for one in head.categories}))
