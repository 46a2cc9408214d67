"""What acts differently after `.train()`: dropout, noise and batch statistics."""

from kerasimport import ops
from kerasimport.export.ports import channels_first
from kerasimport.export.torch.builder import Builder, rule
from kerasimport.export.torch.modules import BatchNorm
from kerasimport.export.torch.script import TorchValue
from kerasimport.export.torch.spelling import as_tuple, call, setting, unless
from kerasimport.ir import Tensor
from kerasimport.ir import primitives as p
from kerasimport.ir.training import Noise

_MODULES = {"dropout": "nn.Dropout", "alpha_dropout": "nn.AlphaDropout"}
_MODULES |= {"gaussian_dropout": "GaussianDropout", "gaussian_noise": "GaussianNoise"}


@rule(p.Identity)
def identity(g: Builder, op: p.Identity, x: Tensor) -> TorchValue:
    if not isinstance(noise := op.in_training, Noise):
        g.end_call()
        return g.value(x)
    amount, axes = setting(noise.amount), g.order(x)
    constructor = call(_MODULES[noise.kind], amount)
    if shared := [axis for axis in noise.shared_axes if x.shape[axis] != 1]:
        own = tuple(axis for axis in range(x.ndim) if axis not in noise.shared_axes)
        if noise.kind == "alpha_dropout":
            constructor = call("SharedAlphaDropout", amount, dims=as_tuple(map(axes.index, shared)))
        elif len(own) == 2 and (x.ndim in (4, 5) or (x.ndim == 3 and axes[:2] == own)):
            axes = channels_first(x.ndim) if own == (0, x.ndim - 1) else (*own, *noise.shared_axes)
            constructor = call(f"nn.Dropout{x.ndim - 2}d", amount)
        else:
            constructor = call("SharedDropout", amount, dims=as_tuple(map(axes.index, shared)))
    return TorchValue(
        call(g.module("noise" if "noise" in noise.kind else "dropout", constructor), g.read(x, axes)), axes
    )


@rule(BatchNorm)
def batch_norm(
    g: Builder, op: BatchNorm, x: Tensor, mean: Tensor, var: Tensor, scale: Tensor, offset: Tensor
) -> TorchValue:
    others = [axis for axis in g.order(x) if axis not in op.axes]
    is_usual = len(op.axes) == 1 and x.ndim <= 5
    axes = (others[0], *op.axes, *others[1:]) if is_usual else (*others, *op.axes)
    source = g.read(x, axes)
    text = source if is_usual else f"{source}.reshape(-1, {mean.shape[0]})"
    eps, keeps = setting(op.statistics.epsilon), op.statistics.momentum
    momentum = None if keeps is None else unless(setting(float(f"{1 - keeps:.7f}")), setting(0.1))
    if g.can_hold(mean, var, scale, offset):
        kind = "FrozenBatchNorm" if keeps is None else f"nn.BatchNorm{max(x.ndim - 2, 1) if is_usual else 1}d"
        module = g.module(
            "norm", call(kind, mean.shape[0], eps=unless(eps, setting(1e-5)), momentum=momentum),
            weight=scale, bias=offset, running_mean=mean, running_var=var,
            num_batches_tracked=ops.constant(0, "int64"),
        )  # fmt: skip
        text = call(module, text)
    else:
        training = None if keeps is None else "self.training"
        operands = map(g.read, (mean, var, scale, offset))
        text = call("F.batch_norm", text, *operands, training=training, momentum=momentum, eps=eps)
    return TorchValue(text if is_usual else f"{text}.reshape({source}.shape)", axes)
