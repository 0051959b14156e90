"""How weights are updated: AdamW, and Muon for the inner convolutions of networks trained from nothing."""

import itertools
from collections.abc import Callable
from typing import Any

import torch
from torch import nn

from cdtools.core.networks.encoders import Encoder
from cdtools.core.recipes import Recipe

_MOMENTUM = 0.95
_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
_MUON_DECAY = 0.1


class Optimiser(torch.optim.AdamW):
    """AdamW, but groups marked `muon` step along their orthogonalised momentum (Jordan et al., 2024).

    torch's own Muon takes no convolutions. Each group's `peak` is its highest learning rate.
    """

    def step(self, closure: Callable[[], float] | None = None) -> Any:
        everything = self.param_groups
        self.param_groups = [group for group in everything if not group["muon"]]
        super().step(closure)
        self.param_groups = everything
        with torch.no_grad():
            for group in (group for group in everything if group["muon"]):
                for weight in (weight for weight in group["params"] if weight.grad is not None):
                    momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight))
                    momentum.lerp_(weight.grad, 1 - _MOMENTUM)
                    direction = _orthogonalised(weight.grad.lerp(momentum, _MOMENTUM).flatten(1))
                    # Scaled to the size of an AdamW step, so that one learning rate serves both.
                    length = group["lr"] * 0.2 * max(direction.shape) ** 0.5
                    weight.mul_(1 - group["lr"] * _MUON_DECAY).sub_(direction.reshape(weight.shape), alpha=length)

    def __setstate__(self, state: dict[str, Any]) -> None:
        torch.optim.Optimizer.__setstate__(self, state)  # AdamW's own expects a step count for every weight


def optimiser_for(network: nn.Module, recipe: Recipe) -> Optimiser:
    encoders = [module for module in network.modules() if isinstance(module, Encoder) and module.from_timm]
    borrowed = {id(weight) for encoder in encoders for weight in encoder.parameters()}
    # A convolution with no bias is one that batch norm follows.
    inner = {id(each.weight) for each in network.modules() if isinstance(each, nn.Conv2d) and each.bias is None}

    def traits(weight: nn.Parameter) -> tuple[bool, bool, bool]:
        return id(weight) in borrowed, weight.ndim > 1, recipe.muon and not borrowed and id(weight) in inner

    groups = [
        {
            "params": list(weights),
            "peak": recipe.learning_rate * (recipe.backbone_rate if slow else 1),
            "weight_decay": recipe.weight_decay * decays,
            "muon": muon,
        }
        for (slow, decays, muon), weights in itertools.groupby(sorted(network.parameters(), key=traits), traits)
    ]
    return Optimiser(groups, fused=not any(group["muon"] for group in groups))


def _orthogonalised(matrix: torch.Tensor) -> torch.Tensor:
    """The matrix with all its singular values near 1."""
    a, b, c = _NEWTON_SCHULZ
    tall = matrix.shape[0] > matrix.shape[1]
    x = (matrix.T if tall else matrix) / (matrix.norm() + 1e-7)
    for _ in range(5):
        gram = x @ x.T
        x = a * x + (b * gram + c * gram @ gram) @ x
    return x.T if tall else x
