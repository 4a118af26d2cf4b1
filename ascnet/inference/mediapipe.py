"""The metadata that MediaPipe's AudioClassifier looks for in a LiteRT file.

It is a FlatBuffer of LiteRT's `metadata_schema.fbs`. Only the large `mediapipe` package has
classes for that schema, so its few tables are written here by their fields' numbers.
"""

import flatbuffers
import numpy as np
from tensorflow.lite.python import schema_py_generated as schema
from tensorflow.lite.tools import flatbuffer_utils

from ascnet.inference.card import Card
from ascnet.pipelines.support.errors import InputError

LABELS_FILE = "labels.txt"
AUDIO_PROPERTIES, TENSOR_AXIS_LABELS = 4, 2  # members of the schema's enumerations
OLDEST_PARSER = "1.3.0"  # the first that knows audio
Field = np.integer | str | list["Table"] | dict[int, "Field"]
Table = dict[int, Field]


def with_metadata(program: bytes, card: Card) -> bytes:
    """The program, saying what audio it takes and that `LABELS_FILE` names its output."""
    model = flatbuffer_utils.convert_bytearray_to_object(program)
    if len(model.subgraphs) > 1:
        raise InputError("MediaPipe runs no loops or branches, and this model has some.")
    # MediaPipe takes the clip's length from here. From version 1.4 it then resizes the input to
    # (channels, samples), though the samples stay interleaved.
    graph = model.subgraphs[0]
    graph.tensors[graph.inputs[0]].shape = [1, card.clip_samples * card.channels]
    buffer, entry = schema.BufferT(), schema.MetadataT()
    buffer.data = np.frombuffer(_metadata(card), np.uint8)
    entry.name, entry.buffer = "TFLITE_METADATA", len(model.buffers)
    model.buffers.append(buffer)
    model.metadata.append(entry)
    return flatbuffer_utils.convert_object_to_bytearray(model)


def label_lines(card: Card) -> str:
    """The contents of `LABELS_FILE`."""
    return "".join(" ".join(label.splitlines()) + "\n" for label in card.labels)


def _metadata(card: Card) -> bytes:
    audio: Table = {0: np.uint32(card.sample_rate), 1: np.uint32(card.channels)}
    content: Table = {0: np.uint8(AUDIO_PROPERTIES), 1: audio}
    waveform: Table = {0: "waveform", 3: content}  # TensorMetadata: name, content
    labels: Table = {0: LABELS_FILE, 2: np.int8(TENSOR_AXIS_LABELS)}  # AssociatedFile: name, type
    probabilities: Table = {0: "probabilities", 6: [labels]}  # name, associated_files
    subgraph: Table = {2: [waveform], 3: [probabilities]}  # input and output_tensor_metadata
    # ModelMetadata: name, description, subgraph_metadata, license, min_parser_version
    model: Table = {
        0: "ascnet",
        1: ", ".join(card.systems),
        3: [subgraph],
        5: card.licence,
        7: OLDEST_PARSER,
    }
    builder = flatbuffers.Builder()
    builder.Finish(_written(builder, model), file_identifier=b"M001")
    return bytes(builder.Output())


def _written(builder: flatbuffers.Builder, value: str | list[Table] | Table) -> int:
    """Write a string, a vector or a table, after all that it refers to. Returns its offset."""
    if isinstance(value, str):
        return builder.CreateString(value)
    if isinstance(value, list):
        tables = [_written(builder, table) for table in value]
        builder.StartVector(4, len(tables), 4)
        for table in reversed(tables):
            builder.PrependUOffsetTRelative(table)
        return builder.EndVector()
    offsets = {n: _written(builder, v) for n, v in value.items() if not isinstance(v, np.integer)}
    builder.StartObject(max(value) + 1)
    for number, field in value.items():
        if isinstance(field, np.integer):
            getattr(builder, f"Prepend{field.dtype.name.title()}Slot")(number, int(field), 0)
        else:
            builder.PrependUOffsetTRelativeSlot(number, offsets[number], 0)
    return builder.EndObject()
