"""`train`: from a data set folder to a checkpoint."""

import hashlib
import json
import math
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path

import torch

from cdtools.core import checkpoint, depth, devices, export, networks
from cdtools.core.checkpoint import Checkpoint
from cdtools.core.config import Config
from cdtools.errors import InputError, OutputError
from cdtools.evaluation.trials import aligned
from cdtools.messages import log
from cdtools.settings import Network, PathArg, Reading, Training, Writing
from cdtools.survey import gdal, lineage, records
from cdtools.survey.blocks import thread_count
from cdtools.survey.datasets import open_dataset
from cdtools.survey.job import Job, destination, running
from cdtools.training import design, loop, splits
from cdtools.training.batches import Batches
from cdtools.training.state import Progress, StateFile
from cdtools.training.windows import Windows, layers_to_read

_DEFAULT_MINUTES = 20.0


@running()
def train(
    data: PathArg,
    output: PathArg,
    *,
    network: Network = Network(),
    training: Training = Training(),
    reading: Reading = Reading(),
    writing: Writing = Writing(),
    watch: Callable[[list[dict]], None] | None = None,
) -> Path:
    """Train, and write the best checkpoint with a log beside it. The same call resumes a run that was killed.

    `watch` is given every row of the log so far, after each validation.
    """
    target = destination(output, f"model{checkpoint.SUFFIX}", [checkpoint.SUFFIX])
    base = checkpoint.read(network.start_from) if network.start_from else None
    base_config = base.config if base else None
    card = _given_card(training.card)
    scenes = open_dataset(data, reading)
    config = design.configure(network, scenes, base_config)
    design.recipe_for(config, network, training)  # refuse a wrong switch before the data is read
    models = [checkpoint.locate(network.start_from)] if network.start_from else []
    models += [checkpoint.locate(network.depth)] if network.depth and config.depth == depth.EMBEDDED else []
    # One digest stands for the data set's thousands of files.
    stamps = [lineage.stamp(str(file)) for file in (*(file for scene in scenes for file in scene.files), *models)]
    digest = hashlib.sha256(repr([(stamp["size"], stamp["crc32"]) for stamp in stamps]).encode()).hexdigest()
    chosen = asdict(replace(training, card=None, device="auto")) | {"pretrained": network.pretrained}
    settings = {"data": digest, "config": asdict(config), "training": chosen, "nodata": reading.nodata}
    log_file = target.with_suffix(".log.jsonl")
    job = Job("train", [target], writing, settings | {"card": card})
    if job.is_done():
        return target
    job.require_replaceable()

    torch.set_num_threads(thread_count())
    with loop.process_group(devices.choose(training.device)) as (rank, processes, device):
        sides = splits.split([aligned(scene) for scene in scenes], training.seed)
        layers = layers_to_read(config, design.available(scenes))
        windows, held_out = (Windows(parts, layers, config.cell_m) for parts in sides)
        if not windows.codes and config.arch != "height-from-image":
            raise InputError(
                f"No cell of the training labels in {data} is marked as changed, so there is nothing to learn."
            )
        config = design.with_kinds(config, windows.codes, base_config)
        recipe, terms = design.recipe_for(config, network, training)
        prior, blobs = _prior(config, network, base)
        per_epoch = math.ceil(windows.cells / config.tile_cells**2 / recipe.batch_size / processes)
        minutes = training.minutes or (None if training.epochs else _DEFAULT_MINUTES)
        plan = loop.Plan(
            recipe, terms, per_epoch, training.epochs and training.epochs * per_epoch, minutes and minutes * 60
        )

        def report(progress: Progress) -> None:
            log_file.write_text("".join(json.dumps(row) + "\n" for row in progress.rounds))
            if watch:
                watch(progress.rounds)

        torch.manual_seed(training.seed)
        state = StateFile(target.with_name(f".{target.name}.state"), json.dumps([settings, processes]))
        with gdal.failing_as(OutputError, f"{target} cannot be written"):
            target.parent.mkdir(parents=True, exist_ok=True)
            progress = loop.fit(
                _initial(config, network, base),
                Batches(windows, config, recipe.batch_size, prior, training.seed, rank),
                Batches(held_out, config, recipe.batch_size, prior),
                plan,
                device,
                state,
                report,
            )
    if rank == 0:
        card = card | {
            "training": {
                "pairs": len(sides[0]),
                "steps": progress.step,
                "batch_size": recipe.batch_size * processes,
                "minutes": round(progress.seconds / 60, 1),
                "loss": recipe.loss,
            },
            "validation": {"pairs": len(sides[1])} | [row for row in progress.rounds if row["best"]][-1],
        }
        trained = export.with_graphs(Checkpoint(config, progress.best, blobs, card))
        with job.outputs() as outputs:
            outputs.path(target).write_bytes(trained.to_bytes({records.KEY: json.dumps(outputs.record(target))}))
        state.path.unlink()
    return target


def _given_card(path: PathArg | None) -> dict:
    try:
        return dict(json.loads(Path(path).read_bytes())) if path else {}
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"--card {path} should be a file with one JSON object ({error}).") from error


def _initial(config: Config, choice: Network, base: Checkpoint | None) -> torch.nn.Module:
    """A new network, with every weight of the model started from that fits it."""
    network = networks.build(config, choice.pretrained and not base)
    if base:
        own = network.state_dict()
        fitting = {
            name: torch.tensor(array)
            for name, array in base.weights.items()
            if name in own and own[name].shape == array.shape
        }
        if not fitting:
            raise InputError(
                f"--from {choice.start_from} ({base.config.arch}) has no weights that fit this network and data."
            )
        network.load_state_dict(fitting, strict=False)
        log.info("%d of %d tensors come from %s", len(fitting), len(own), choice.start_from)
    return network


def _prior(config: Config, network: Network, base: Checkpoint | None) -> tuple[depth.Prior | None, dict[str, bytes]]:
    """The depth model, and its bytes if the checkpoint is to carry it."""
    blobs = {}
    if config.depth == depth.EMBEDDED:
        given = checkpoint.read(network.depth).to_bytes() if network.depth else None
        blobs[depth.EMBEDDED] = given or (base.blobs[depth.EMBEDDED] if base else b"")
    return depth.prior_of(config.depth, blobs, "cpu"), blobs
