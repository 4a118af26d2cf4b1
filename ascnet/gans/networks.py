"""Generators, discriminators and encoders: slimmed versions of the DCNN and of the FCNN.

All work in steps along time, with a noise vector per step, so a GAN that trains on short crops
can make whole clips.
"""

import math
from dataclasses import dataclass

import keras
from keras import KerasTensor, initializers, layers

from ascnet.networks.blocks import by_frame, dense_norm_relu, norm_relu
from ascnet.pipelines.features.catalogue import MapSpec

UNITS = 256
FCNN_FILTERS = (16, 32, 64, 64)  # each halves both axes
FCNN_STEP_FRAMES, FCNN_CROP_STEPS = 2 ** len(FCNN_FILTERS), 4
LONG_FRAME_S = 0.1
LEAK = 0.2
CLASS_MEANS = "class_means"


@dataclass(frozen=True)
class GanShape:
    frame_wise: bool
    crop: tuple[int, int, int]  # frames, bands, channels

    @classmethod
    def for_maps(cls, spec: MapSpec, shape: tuple[int, ...]) -> GanShape:
        frames, bands, channels = shape
        steps = min(frames // FCNN_STEP_FRAMES, FCNN_CROP_STEPS)
        if spec.frame_s >= LONG_FRAME_S or not steps:
            return cls(True, (1, bands, channels))
        return cls(False, (steps * FCNN_STEP_FRAMES, bands, channels))

    @property
    def step_frames(self) -> int:
        return 1 if self.frame_wise else FCNN_STEP_FRAMES


def generator(shape: GanShape, classes: int, noise_size: int) -> keras.Model:
    """(noise, one-hot labels), each per step -> whitened maps.

    It adds to each class's mean, so that from the start a sample is of its class in the way that
    real maps are, and not by some mark that only the discriminator can read.
    """
    _, bands, channels = shape.crop
    noise, labels = keras.Input((None, noise_size)), keras.Input((None, classes))
    scene = _linear(labels, noise_size, initializers.RandomNormal(0, 0.1))
    x = dense_norm_relu(layers.Concatenate()([noise, scene]), UNITS)
    small = initializers.RandomNormal(0, 0.02)
    if shape.frame_wise:
        x = _linear(dense_norm_relu(dense_norm_relu(x, UNITS), UNITS), bands * channels, small)
        x = x + _linear(noise, bands * channels, initializers.Orthogonal())
        maps = layers.Reshape((-1, bands, channels))(x)
    else:
        coarse, filters = math.ceil(bands / FCNN_STEP_FRAMES), FCNN_FILTERS[-1]
        x = layers.Reshape((-1, coarse, filters))(dense_norm_relu(x, coarse * filters))
        for filters in FCNN_FILTERS[-2::-1]:
            x = norm_relu(layers.Conv2DTranspose(filters, 4, 2, "same", use_bias=False)(x))
        maps = layers.Conv2DTranspose(channels, 4, 2, "same")(x)[:, :, :bands]
    means = layers.Dense(bands * channels, use_bias=False, name=CLASS_MEANS)(labels[:, :1])
    return keras.Model([noise, labels], maps + layers.Reshape((1, bands, channels))(means))


def discriminator(shape: GanShape, classes: int, input_noise: float) -> keras.Model:
    """Maps -> per step: the logit of being real, scene logits, and the last hidden layer.

    The scene output is linear in the spectrum. A deeper one lets the generator win by hiding the
    label in a sample, or by making only each class's most typical map.
    """
    maps = keras.Input(shape.crop)
    hidden = _hidden(layers.GaussianNoise(input_noise)(maps), shape)
    spectra = by_frame(layers.AveragePooling2D((shape.step_frames, 1))(maps))
    return keras.Model(maps, [layers.Dense(1)(hidden), layers.Dense(classes)(spectra), hidden])


def _linear(x: KerasTensor, units: int, initializer: initializers.Initializer) -> KerasTensor:
    return layers.Dense(units, use_bias=False, kernel_initializer=initializer)(x)


def encoder(shape: GanShape, noise_size: int) -> keras.Model:
    """Maps -> per step: the mean and log variance of the noise that would make them."""
    maps = keras.Input(shape.crop)
    hidden = _hidden(maps, shape)
    return keras.Model(maps, [layers.Dense(noise_size)(hidden) for _ in range(2)])


def _hidden(maps: KerasTensor, shape: GanShape) -> KerasTensor:
    """No batch norm: it would let real and generated batches be told apart by their statistics."""
    x = maps
    if shape.frame_wise:
        x = layers.LeakyReLU(LEAK)(layers.Conv2D(8, (1, 8), (1, 8), "same")(x))
        x = layers.Concatenate()([by_frame(maps), by_frame(x)])
        x = layers.LeakyReLU(LEAK)(layers.Dense(UNITS)(x))
    else:
        for filters in FCNN_FILTERS:
            x = layers.LeakyReLU(LEAK)(layers.Conv2D(filters, 4, 2, "same")(x))
        x = by_frame(x)
    return layers.LeakyReLU(LEAK)(layers.Dense(UNITS)(x))
