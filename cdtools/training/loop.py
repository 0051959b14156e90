"""The training loop: on one device, or on several under torchrun."""

import itertools
import math
import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import cast

import torch
from torch import distributed, nn
from torch.utils.data import DataLoader, Dataset

from cdtools.core import losses
from cdtools.core.recipes import Recipe
from cdtools.core.torch_runtime import autocast, half_type, on_device, to_device, weights_of
from cdtools.errors import CdtoolsError
from cdtools.evaluation import metrics
from cdtools.survey import source
from cdtools.training.batches import Batches, counted
from cdtools.training.optimisers import optimiser_for
from cdtools.training.state import Progress, StateFile

_WARM_UP = 0.03
_VALIDATIONS = 10
_VALIDATION_TIME = 0.03
_SAVE_EVERY_S = 60.0
_MAX_GRADIENT = 2.0


@dataclass(frozen=True)
class Plan:
    """A run ends after `steps` or after `seconds` of training, whichever is set and comes first."""

    recipe: Recipe
    terms: Mapping[str, float]
    steps_per_epoch: int
    steps: int | None
    seconds: float | None

    def share_done(self, progress: Progress) -> float:
        return max(progress.step / (self.steps or math.inf), progress.seconds / (self.seconds or math.inf))


@dataclass(frozen=True)
class Group:
    """This process's place among those that train together, and its own device."""

    rank: int
    size: int
    device: str

    def wait(self) -> None:
        if self.size > 1:
            distributed.barrier()


@contextmanager
def process_group(device: str) -> Iterator[Group]:
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield Group(0, 1, device)
        return
    if device == "cuda":
        device = f"cuda:{os.environ['LOCAL_RANK']}"
        torch.cuda.set_device(device)
    distributed.init_process_group("nccl" if device.startswith("cuda") else "gloo")
    try:
        yield Group(distributed.get_rank(), distributed.get_world_size(), device)
    finally:
        distributed.destroy_process_group()


def fit(
    network: nn.Module,
    batches: Batches,
    held_out: Batches,
    plan: Plan,
    group: Group,
    state: StateFile,
    report: Callable[[Progress], None],
) -> Progress:
    """Train from wherever the state file left off. The result holds the best weights seen."""
    device, shared = group.device, group.size > 1
    on_device(network, device)
    optimiser = optimiser_for(network, plan.recipe)
    half = half_type(device)
    scaler = torch.amp.GradScaler(device.partition(":")[0], enabled=half == torch.float16)
    progress = state.load(network, optimiser, scaler)
    model = nn.parallel.DistributedDataParallel(network, find_unused_parameters=True) if shared else network
    workers = 0 if device == "cpu" else min(8, (os.cpu_count() or 2) // 2)
    steps = itertools.count(progress.step)
    source.close_all()  # forked workers must not share a file's offset
    stream = iter(DataLoader(cast(Dataset, batches), None, sampler=steps, num_workers=workers))
    clock = saved = time.monotonic()
    while (share := plan.share_done(progress)) < 1:
        inputs, targets = (to_device(half_batch, device) for half_batch in next(stream))
        rate = min(1.0, 0.05 + share / _WARM_UP) * (0.01 + 0.99 * math.cos(math.pi / 2 * share) ** 2)
        for weights in optimiser.param_groups:
            weights["lr"] = weights["peak"] * rate
        with autocast(device, half):
            outputs = model(inputs)
        loss = losses.total(plan.terms, outputs, targets)
        optimiser.zero_grad()
        scaler.scale(loss).backward()
        scaler.unscale_(optimiser)
        nn.utils.clip_grad_norm_(network.parameters(), _MAX_GRADIENT)
        scaler.step(optimiser)
        scaler.update()

        now = time.monotonic()
        tally = torch.tensor([loss.item(), now - clock], dtype=torch.float64)
        if shared:  # every process must agree on when to stop
            tally = tally.to(device) / group.size
            distributed.all_reduce(tally)
        progress.advance(*tally.tolist())
        if not math.isfinite(tally[0]):
            raise CdtoolsError(f"Training diverged at step {progress.step}. Try a lower --learning-rate.")
        due = int(plan.share_done(progress) * _VALIDATIONS) > int(share * _VALIDATIONS)
        if group.rank == 0:
            if due:
                scores = _validate(network, held_out, device, plan, progress)
                merit = -scores["rmse_m"] if "f1" not in scores else scores["f1"]
                progress.close_round(scores, merit, plan.steps_per_epoch, lambda: weights_of(network))
            if due or now - saved > _SAVE_EVERY_S:
                state.save(network, optimiser, scaler, progress)
                saved = now
            if due:
                report(progress)
        clock = time.monotonic()
    return progress


def _validate(network: nn.Module, batches: Batches, device: str, plan: Plan, progress: Progress) -> dict:
    """In a timed run the first round takes as many batches as fit in its share of the time, and so do the rest."""
    network.eval()
    units, used = [], 0
    allowed_s = max(1.0, _VALIDATION_TIME * plan.seconds) if plan.seconds and not progress.rounds else math.inf
    deadline = time.monotonic() + allowed_s
    for inputs, targets in itertools.islice(batches.fixed(), progress.validation_batches):
        with torch.inference_mode():
            outputs = {name: tensor.cpu().numpy() for name, tensor in network(to_device(inputs, device)).items()}
        changed = targets["changed"] > 0
        if "change" in outputs:
            units.append(counted(outputs, targets))
        if height := next((name for name in ("height_change", "after_height") if name in outputs), None):
            units.append(metrics.count_heights(outputs[height], targets[height], changed))
        used += 1
        if time.monotonic() > deadline:
            break
    progress.validation_batches = used
    network.train()
    wanted = ("f1", "precision", "recall", "rmse_m", "crmse_m") if "change" in outputs else ("rmse_m",)
    return {name: score for name, score in metrics.scores(metrics.pooled(units)).items() if name in wanted}
