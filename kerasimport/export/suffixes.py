"""Keeps a format out of a file whose name promises another."""

from pathlib import Path

from kerasimport.errors import UsageError

_FORMATS = frozenset(
    """.bin .caffemodel .ckpt .coreml .csv .dlc .engine .gguf .gz .h5 .hdf .hdf5 .html .joblib .js .json
    .keras .lite .litert .mlir .mlmodel .mlmodelc .mlpackage .mnn .ncnn .nnef .npy .npz .onnx .onnxtxt .ort
    .param .pb .pbtxt .pdf .pickle .pkl .plan .pmml .png .pt .pt2 .pte .pth .ptl .py .rknn .safetensors
    .savedmodel .svg .tar .tf .tfjs .tfl .tflite .torchscript .trt .tsv .txt .uff
    .xml .yaml .yml .zip""".split()  # noqa: SIM905
)
_OF_PYTORCH = (".pt", ".pt2", ".pth", ".py", ".safetensors")


def refuse_other_format(path: Path, holds: str, own_suffix: str | None) -> None:
    """`own_suffix` is None for a folder."""
    if (suffix := path.suffix.lower()) in _FORMATS - {own_suffix}:
        advice = f"End the name in {own_suffix}." if own_suffix else "Name a folder."
        if own_suffix and suffix in _OF_PYTORCH:
            advice += " For PyTorch code, give --to torch and a folder."
        raise UsageError(
            f"{path} would hold {holds}, but {suffix} names another format, which is not written here. "
            + advice
        )
