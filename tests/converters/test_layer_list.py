"""docs/layers.md is current, and accounts for every layer class of every Keras generation."""

import itertools
import re
import runpy
from pathlib import Path

import pytest

MAKER = runpy.run_path(Path(__file__).parents[2] / "docs" / "make_layers.py")

# The classes of Keras 1.2.2, 2.2.4, 2.15 and 3.16. Braces expand as in a shell.
KERAS_CLASSES = """
    Activation ActivityRegularization Adaptive{Average,Max}Pooling{1,2,3}D Add AdditiveAttention AlphaDropout
    AtrousConvolution{1,2}D Attention AugMix AutoContrast Average {,Global}{Average,Max}Pooling{1,2,3}D
    BatchNormalization Bidirectional CategoryEncoding CenterCrop Concatenate
    ContrastLimitedAdaptiveHistogramEqualization Conv{1,2,3}D{,Transpose} ConvLSTM{1,2,3}D ConvLSTM2DCell
    Convolution{1,2,3}D ConvRNN2D Cropping{1,2,3}D CuDNN{GRU,LSTM} CutMix Deconvolution2D Dense DenseFeatures
    DepthwiseConv{1,2}D Discretization Dot Dropout EinsumDense ELU Embedding Equalization Flatten FlaxLayer
    Gaussian{Dropout,Noise} GroupedQueryAttention {Group,Layer,RMS,Spectral,Unit,}Normalization
    {GRU,LSTM,SimpleRNN}{,Cell} HashedCrossing Hashing Highway Identity InputLayer {Integer,String}Lookup
    JaxLayer Lambda LeakyReLU LocallyConnected{1,2}D Masking Maximum MaxNumBoundingBoxes MaxoutDense
    {Mel,STFT}Spectrogram Merge Minimum MixUp Mosaic MultiHeadAttention Multiply ParametricSoftplus Permute
    Pipeline PReLU RandAugment Random{Brightness,ColorDegeneration,ColorJitter,Contrast,Crop,ElasticTransform}
    Random{Erasing,Flip,GaussianBlur,Grayscale,Height,Hue,Invert,Perspective,Posterization,Rotation}
    Random{Saturation,Sharpness,Shear,Translation,Width,Zoom} ReLU RepeatVector Rescaling Reshape Resizing
    ReversibleEmbedding RNN SeparableConv{1,2}D SeparableConvolution2D SlicingOpLambda Softmax Solarization
    SpatialDropout{1,2,3}D SReLU StackedRNNCells Subtract TensorFlowOpLayer TernaryDense TextVectorization
    TFOpLambda TFSMLayer ThresholdedReLU TimeDistributed{,Dense} TorchModuleWrapper UpSampling{1,2,3}D
    ZeroPadding{1,2,3}D
"""


def expand(pattern):
    choices = [part.split(",") for part in re.split("[{}]", pattern)]
    return map("".join, itertools.product(*choices))


@pytest.fixture(scope="module")
def page():
    return MAKER["render"]()


def test_page_is_current(page):
    assert MAKER["PAGE"].read_text(encoding="utf-8") == page, "Run python docs/make_layers.py"


def test_every_keras_class_is_supported_or_refused(page):
    classes = {name for pattern in KERAS_CLASSES.split() for name in expand(pattern)}
    lists = "".join(re.findall(r"^(?:\| )?((?:`[^`]+`(?:, )?)+)(?: \||$)", page, re.MULTILINE))
    assert classes - {*re.findall("`(.*?)`", lists), *MAKER["PARTS"]} == set()
