"""A selective state-space layer (Gu and Dao, 2023, arXiv:2312.00752) in plain torch."""

import torch
from torch import nn
from torch.nn import functional

_STATES = 4


def selective_scan(
    x: torch.Tensor, step: torch.Tensor, a: torch.Tensor, b: torch.Tensor, c: torch.Tensor
) -> torch.Tensor:
    """h[t] = exp(step[t] a) h[t-1] + step[t] b[t] x[t], and y[t] = c[t] . h[t].

    `x` and `step` are (N, L, D), `a` is (D, S), `b` and `c` are (N, L, S); the result is (N, L, D).
    """
    decay = torch.exp(step[..., None] * a)
    states = _recurrence(decay, (step * x)[..., None] * b[:, :, None])
    return (states * c[:, :, None]).sum(-1)


def _recurrence(decay: torch.Tensor, gain: torch.Tensor) -> torch.Tensor:
    """Solve h[t] = decay[t] h[t-1] + gain[t] by merging neighbours: linear work, in logarithmic depth."""
    length = int(gain.shape[1])
    if length == 1:
        return gain
    if length % 2:
        head = _recurrence(decay[:, :-1], gain[:, :-1])
        return torch.cat([head, decay[:, -1:] * head[:, -1:] + gain[:, -1:]], 1)
    shape = (-1, length // 2, 2, int(gain.shape[2]), int(gain.shape[3]))
    (even_decay, odd_decay), (even_gain, odd_gain) = (part.reshape(shape).unbind(2) for part in (decay, gain))
    odd = _recurrence(odd_decay * even_decay, odd_decay * even_gain + odd_gain)
    previous = torch.cat([torch.zeros_like(odd[:, :1]), odd[:, :-1]], 1)
    return torch.stack([even_decay * previous + even_gain, odd], 2).flatten(1, 2)


class BidirectionalScan(nn.Module):
    """Mixes tokens (N, L, D) forwards and backwards, with a step and projections that depend on each token."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.entry = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 2 * width))
        self.step = nn.Linear(width, width)
        self.b_and_c = nn.Linear(width, 2 * _STATES)
        self.log_rates = nn.Parameter(torch.arange(1.0, _STATES + 1).log().repeat(width, 1))
        self.skip = nn.Parameter(torch.ones(width))
        self.out = nn.Linear(width, width)
        with torch.no_grad():  # memories from about ten tokens to about a thousand
            self.step.bias.copy_(torch.logspace(-3, -1, width).expm1().log())

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        x, gate = functional.silu(self.entry(tokens)).chunk(2, -1)
        both = torch.cat([x, x.flip(1)])
        b, c = self.b_and_c(both).float().chunk(2, -1)
        step = functional.softplus(self.step(both).float())
        forwards, backwards = selective_scan(both.float(), step, -self.log_rates.exp(), b, c).chunk(2)
        return self.out((forwards + backwards.flip(1) + self.skip * x) * gate)
