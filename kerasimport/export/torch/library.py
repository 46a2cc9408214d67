"""What PyTorch lacks. This is never imported: a model's code gets a copy of what it needs."""

# Written code has lines of 88 characters.
# fmt: off
# mypy: allow-subclassing-any

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def hard_sigmoid(x: Tensor) -> Tensor:
    """That of Keras 1 and 2, which is steeper than PyTorch's."""
    return (0.2 * x + 0.5).clamp(0, 1)


def sign_or_nan(x: Tensor) -> Tensor:
    """`torch.sign` would turn NaN into 0."""
    return torch.where(x.isnan(), x, x.sign())


def pad_same(
    x: Tensor, window: tuple[int, ...], strides: tuple[int, ...], value: float = 0.0
) -> Tensor:
    """Pad for ceil(size / stride) windows. An odd cell goes behind."""
    pads: list[int] = []
    for size, reach, stride in zip(x.shape[2:], window, strides, strict=True):
        total = max(reach - 1 - (size - 1) % stride, 0)
        pads = [total // 2, total - total // 2, *pads]
    return F.pad(x, pads, value=value)


def average_real_cells(
    pool: Callable[..., Tensor],
    x: Tensor,
    window: tuple[int, ...],
    strides: tuple[int, ...],
    pads: tuple[int, ...],
) -> Tensor:
    """Average pooling in which the padding does not count."""
    shares = pool(F.pad(torch.ones_like(x[:1, :1]), pads), window, strides)
    return pool(F.pad(x, pads), window, strides) / shares


def resize_from_corner(x: Tensor, size: tuple[int, int]) -> Tensor:
    """Bilinear resizing as in TensorFlow 1, without the shift by half a pixel."""
    for dim, new in enumerate(size, 2):
        old = x.shape[dim]
        scaled = torch.arange(new, device=x.device) * old
        low = scaled // new
        high = (low + 1).clamp(max=old - 1)
        share = ((scaled % new).to(x.dtype) / new).reshape(-1, *[1] * (3 - dim))
        x = torch.lerp(x.index_select(dim, low), x.index_select(dim, high), share)
    return x


def skip_masked(
    rnn: nn.RNNBase,
    x: Tensor,
    mask: Tensor,
    state: Tensor | tuple[Tensor, Tensor] | None = None,
) -> Tensor:
    """Run `rnn` over the steps that `mask` keeps. Others repeat the output before."""
    kept_first = mask.byte().argsort(dim=1, descending=True, stable=True)
    y, _ = rnn(x.gather(1, kept_first[..., None].expand_as(x)), state)
    latest = mask.cumsum(1)[..., None].expand_as(y)
    return F.pad(y, (0, 0, 1, 0)).gather(1, latest)


def count_ids(ids: Tensor, depth: int) -> Tensor:
    """How often each id below `depth` occurs along the last axis."""
    known = (ids >= 0) & (ids < depth)
    counts = ids.new_zeros(*ids.shape[:-1], depth)
    return counts.scatter_add(-1, ids * known, known.long())


def look_up(tokens: Tensor, table: Tensor, unknown: range = range(1)) -> Tensor:
    """`table` holds sorted tokens, and their ids. Other tokens share `unknown`."""
    place = torch.searchsorted(table[0], tokens.contiguous())
    keys, ids = F.pad(table, (0, 1))[:, place]
    found = (keys == tokens) & (place < table.shape[1])
    if not unknown:
        torch._assert_async(found.all(), "a token is not in the vocabulary")
        return ids
    return torch.where(found, ids, unknown.start + tokens % len(unknown))


def suppress_overlaps(
    boxes: Tensor, scores: Tensor, count: int, overlap: float, threshold: float
) -> Tensor:
    """Non-maximum suppression. Gives (batch, classes, count) indices, or -1."""
    lows = torch.minimum(boxes[..., :2], boxes[..., 2:])
    highs = torch.maximum(boxes[..., :2], boxes[..., 2:])
    areas = (highs - lows).prod(-1)
    chosen = scores.new_full((*scores.shape[:2], count), -1, dtype=torch.int64)
    rows = torch.arange(boxes.shape[0], device=boxes.device)[:, None]
    left = scores > threshold
    for place in range(min(count, scores.shape[2])):
        best = torch.where(left, scores, -torch.inf).argmax(-1)
        chosen[..., place] = torch.where(left.any(-1), best, -1)
        low = torch.maximum(lows[rows, best, None], lows[:, None])
        high = torch.minimum(highs[rows, best, None], highs[:, None])
        shared = (high - low).clamp(min=0).prod(-1)
        union = areas[rows, best, None] + areas[:, None] - shared
        left = left & ~(torch.where(shared > 0, shared / union, 0) > overlap)
        left = left.scatter(-1, best[..., None], False)
    return chosen


class FrozenBatchNorm(nn.BatchNorm2d):
    """Uses its stored statistics in training too, on inputs of any rank."""

    def forward(self, x: Tensor) -> Tensor:
        mean, var = self.running_mean, self.running_var
        return F.batch_norm(x, mean, var, self.weight, self.bias, eps=self.eps)


class SharedDropout(nn.Dropout):
    """Drops or keeps everything along `dims` together."""

    def __init__(self, p: float, dims: tuple[int, ...]) -> None:
        super().__init__(p)
        self.dims = dims

    def forward(self, x: Tensor) -> Tensor:
        shape = [1 if dim in self.dims else n for dim, n in enumerate(x.shape)]
        return x * super().forward(x.new_ones(shape))


class SharedAlphaDropout(nn.AlphaDropout):
    """Drops or keeps everything along `dims` together."""

    def __init__(self, p: float, dims: tuple[int, ...]) -> None:
        super().__init__(p)
        self.dims = dims

    def forward(self, x: Tensor) -> Tensor:
        if not self.training:
            return x
        shape = [1 if dim in self.dims else n for dim, n in enumerate(x.shape)]
        low = -1.7580993408473766  # What SELU tends to.
        y = torch.where(x.new_empty(shape).uniform_() < self.p, low, x)
        return (y - low * self.p) * ((1 - self.p) * (1 + self.p * low**2)) ** -0.5


class RowDropoutEmbedding(nn.Embedding):
    """Drops whole rows of the table in training, as Keras 1 does."""

    def __init__(self, num_embeddings: int, embedding_dim: int, dropout: float) -> None:
        super().__init__(num_embeddings, embedding_dim)
        self.dropout = SharedDropout(dropout, dims=(1,))

    def forward(self, ids: Tensor) -> Tensor:
        return F.embedding(ids, self.dropout(self.weight))


class GaussianNoise(nn.Module):
    def __init__(self, std: float) -> None:
        super().__init__()
        self.std = std

    def forward(self, x: Tensor) -> Tensor:
        return x + self.std * torch.randn_like(x) if self.training else x


class GaussianDropout(nn.Module):
    def __init__(self, p: float) -> None:
        super().__init__()
        self.p = p

    def forward(self, x: Tensor) -> Tensor:
        std = (self.p / (1 - self.p)) ** 0.5
        return x * (1 + std * torch.randn_like(x)) if self.training else x


class KerasRNN(nn.Module):
    """A loop for cells that PyTorch's own lack. Gives all outputs and the last states.

    `dropout` acts on the state, alike at every step. A masked step keeps the states,
    and repeats the output before it.
    """

    gates, states = 1, 1

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        activation: Callable[[Tensor], Tensor] = torch.tanh,
        gate: Callable[[Tensor], Tensor] = torch.sigmoid,
        biases: int = 1,
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        self.hidden_size, self.activation, self.gate = hidden_size, activation, gate
        width = self.gates * hidden_size
        self.weight_ih = nn.Parameter(torch.zeros(width, input_size))
        self.weight_hh = nn.Parameter(torch.zeros(width, hidden_size))
        self.bias_ih = nn.Parameter(torch.zeros(width)) if biases > 0 else None
        self.bias_hh = nn.Parameter(torch.zeros(width)) if biases > 1 else None
        self.dropout = nn.Dropout(dropout)
        nn.init.xavier_uniform_(self.weight_ih)
        nn.init.orthogonal_(self.weight_hh)

    def forward(
        self, x: Tensor, *states: Tensor, mask: Tensor | None = None
    ) -> tuple[Tensor, ...]:
        y = x.new_zeros(x.shape[0], self.hidden_size)
        states = states or (y,) * self.states
        kept = self.dropout(torch.ones_like(y))
        outputs = []
        for t, item in enumerate(F.linear(x, self.weight_ih, self.bias_ih).unbind(1)):
            new = self.step(item, states[0] * kept, *states)
            if mask is None:
                y, states = new[0], new
            else:
                pairs = zip((new[0], *new), (y, *states), strict=True)
                y, *rest = (torch.where(mask[:, t, None], a, b) for a, b in pairs)
                states = tuple(rest)
            outputs.append(y)
        return torch.stack(outputs, dim=1), *states

    def step(self, x: Tensor, seen: Tensor, *states: Tensor) -> tuple[Tensor, ...]:
        """The next states. `x` is projected already, and `seen` is h after dropout."""
        return (self.activation(x + F.linear(seen, self.weight_hh, self.bias_hh)),)


class KerasLSTM(KerasRNN):
    gates, states = 4, 2

    def step(self, x: Tensor, seen: Tensor, *states: Tensor) -> tuple[Tensor, ...]:
        i, f, g, o = (x + F.linear(seen, self.weight_hh, self.bias_hh)).chunk(4, dim=1)
        c = self.gate(f) * states[1] + self.gate(i) * self.activation(g)
        return self.gate(o) * self.activation(c), c


class KerasGRU(KerasRNN):
    """It resets h before the recurrent product. Its gates are ordered z, r, n."""

    gates = 3

    def step(self, x: Tensor, seen: Tensor, *states: Tensor) -> tuple[Tensor, ...]:
        x_z, x_r, x_n = x.chunk(3, dim=1)
        w_z, w_r, w_n = self.weight_hh.chunk(3)
        z = self.gate(x_z + F.linear(seen, w_z))
        r = self.gate(x_r + F.linear(seen, w_r))
        n = self.activation(x_n + F.linear(r * seen, w_n))
        return (z * states[0] + (1 - z) * n,)


class KerasGRUResetAfter(KerasRNN):
    """It resets after the recurrent product. Its gates are ordered z, r, n."""

    gates = 3

    def step(self, x: Tensor, seen: Tensor, *states: Tensor) -> tuple[Tensor, ...]:
        x_z, x_r, x_n = x.chunk(3, dim=1)
        h_z, h_r, h_n = F.linear(seen, self.weight_hh, self.bias_hh).chunk(3, dim=1)
        z = self.gate(x_z + h_z)
        n = self.activation(x_n + self.gate(x_r + h_r) * h_n)
        return (z * states[0] + (1 - z) * n,)
