"""How far a training run has come, kept on disk so that a killed run goes on exactly where it was."""

import json
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import nn

from cdtools.messages import log

_COUNTERS = ("step", "seconds", "losses", "rounds", "validation_batches", "best_merit")


@dataclass
class Progress:
    step: int = 0
    seconds: float = 0.0
    losses: list[float] = field(default_factory=list)  # since the last validation
    rounds: list[dict] = field(default_factory=list)  # one a validation
    validation_batches: int | None = None
    best_merit: float | None = None
    best: dict[str, np.ndarray] = field(default_factory=dict)

    def advance(self, loss: float, seconds: float) -> None:
        self.step += 1
        self.seconds += seconds
        self.losses.append(loss)

    def close_round(self, scores: dict, merit: float, steps_per_epoch: int, weights: Callable[[], dict]) -> None:
        better = self.best_merit is None or merit >= self.best_merit
        if better:
            self.best_merit, self.best = merit, weights()
        when = {"step": self.step, "epoch": self.step / steps_per_epoch, "minutes": self.seconds / 60}
        self.rounds.append(when | {"loss": float(np.mean(self.losses))} | scores | {"best": better})
        self.losses = []


@dataclass(frozen=True)
class StateFile:
    """`run` identifies the data and settings. A state left by any other run is ignored."""

    path: Path
    run: str

    def save(
        self, network: nn.Module, optimiser: torch.optim.Optimizer, scaler: torch.amp.GradScaler, progress: Progress
    ) -> None:
        tensors = {f"network/{name}": tensor for name, tensor in network.state_dict().items()}
        tensors |= {f"best/{name}": torch.from_numpy(array) for name, array in progress.best.items()}
        for index, moments in optimiser.state_dict()["state"].items():
            tensors |= {f"optimiser/{index}/{name}": tensor for name, tensor in moments.items()}
        counters = {name: getattr(progress, name) for name in _COUNTERS}
        notes = {"run": self.run, "progress": json.dumps(counters), "scaler": json.dumps(scaler.state_dict())}
        partial = self.path.with_suffix(".partial")
        save_file({name: tensor.cpu().contiguous() for name, tensor in tensors.items()}, partial, notes)
        os.replace(partial, self.path)

    def load(self, network: nn.Module, optimiser: torch.optim.Optimizer, scaler: torch.amp.GradScaler) -> Progress:
        parts: dict[str, dict[str, torch.Tensor]] = {"network": {}, "best": {}, "optimiser": {}}
        try:
            with safe_open(self.path, "pt") as file:
                notes = file.metadata() or {}
                if notes.get("run") != self.run:
                    return Progress()
                for key in file.keys():  # noqa: SIM118 (not a mapping)
                    part, _, name = key.partition("/")
                    parts[part][name] = file.get_tensor(key).clone()
        except (FileNotFoundError, SafetensorError):
            return Progress()
        network.load_state_dict(parts["network"])
        weights = [weight for group in optimiser.param_groups for weight in group["params"]]
        moments: dict[int, dict[str, torch.Tensor]] = {}
        for key, tensor in parts["optimiser"].items():
            index, name = key.split("/")
            # The fused optimiser takes a moment's memory layout to be that of its weight.
            like = torch.empty_like(weights[int(index)]).copy_(tensor) if tensor.ndim else tensor
            moments.setdefault(int(index), {})[name] = like
        optimiser.load_state_dict(optimiser.state_dict() | {"state": moments})
        scaler.load_state_dict(json.loads(notes["scaler"]))
        progress = Progress(
            **json.loads(notes["progress"]), best={name: t.numpy() for name, t in parts["best"].items()}
        )
        log.info("resuming at step %d", progress.step)
        return progress
