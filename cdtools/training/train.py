"""`train`: from a data set folder to a checkpoint."""

import hashlib
import json
import math
import os
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import torch

from cdtools.core import checkpoint, depth, devices, networks, recipes
from cdtools.core.checkpoint import Checkpoint
from cdtools.core.config import Config
from cdtools.errors import CdtoolsError, InputError, OutputError
from cdtools.evaluation.trials import aligned
from cdtools.messages import log, warn
from cdtools.settings import Network, PathArg, Reading, Training, Writing
from cdtools.survey import gdal, lineage, records, staging
from cdtools.survey.datasets import Scene, open_dataset
from cdtools.survey.execution import thread_count
from cdtools.survey.job import Job, destination, running
from cdtools.training import design, finishing, loop, splits
from cdtools.training.batches import Batches
from cdtools.training.state import Progress, StateFile
from cdtools.training.windows import Windows, layers_to_read

_DEFAULT_MINUTES = 20.0
_PRIOR_SHARE = 0.25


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
    if not training.epochs and not training.minutes:
        training = replace(training, minutes=_DEFAULT_MINUTES)
    scenes = open_dataset(data, reading)
    torch.set_num_threads(thread_count())
    with loop.process_group(devices.choose(training.device)) as group:
        run = _Run(os.fspath(data), scenes, target, network, training, base, writing, group, watch)
        _with_a_prior_at_hand(run).complete()
    return target


@dataclass(frozen=True)
class _Run:
    data: str
    scenes: list[Scene]
    target: Path
    network: Network
    training: Training
    base: Checkpoint | None
    writing: Writing
    group: loop.Group
    watch: Callable[[list[dict]], None] | None

    @property
    def config(self) -> Config:
        """Without its kinds, which are known only when the labels have been read."""
        config = design.configure(self.network, self.scenes, self.base.config if self.base else None)
        design.recipe_for(config, self.network, self.training)  # refuse a wrong switch before any long work
        return config

    def complete(self) -> None:
        config, card = self.config, _given_card(self.training.card)
        settings = self._settings(config)
        job = Job("train", [self.target], self.writing, settings | {"card": card})
        done = job.is_done()
        self.group.wait()  # no process may see a checkpoint that another has only just written
        if done:
            return
        job.require_replaceable()
        if self._log.exists() and not self.writing.overwrite and not self._log.read_bytes().startswith(b'{"step"'):
            raise OutputError(
                f"{self._log} was not written by cdtools. Move it, choose another -o, or pass --overwrite."
            )
        state = StateFile(self.target.with_name(f".{self.target.name}.state"), json.dumps([settings, self.group.size]))
        trained = self._trained(config, state, card)
        if trained:
            with job.outputs() as outputs:
                record = json.dumps(outputs.record(self.target))
                outputs.path(self.target).write_bytes(trained.to_bytes({records.KEY: record}))
            state.path.unlink()
        self.group.wait()

    def _settings(self, config: Config) -> records.Record:
        """Everything that decides the weights. One digest stands for the data set's thousands of files."""
        models = [self.network.start_from, self.network.depth if config.depth == depth.EMBEDDED else None]
        files = [file for scene in self.scenes for file in scene.files]
        stamps = map(lineage.stamp, [*files, *(str(checkpoint.locate(model)) for model in models if model)])
        contents = [(stamp["size"], stamp["crc32"]) for stamp in stamps]
        layout: list = [(scene.split, getattr(scene.labels.source, "nodata", None)) for scene in self.scenes]
        for layer in (layer for scene in self.scenes for layer in scene.pair.layers.values()):
            layout += [layer.grid.cell_m, *(getattr(layer, name, None) for name in ("bands", "z_unit", "correction"))]
        chosen = asdict(replace(self.training, card=None, device="auto")) | {"pretrained": self.network.pretrained}
        digest = hashlib.sha256(repr([contents, layout]).encode()).hexdigest()
        return {"data": digest, "config": asdict(config), "training": chosen}

    def _trained(self, config: Config, state: StateFile, card: dict) -> Checkpoint | None:
        """The best checkpoint; in all processes but the first, None."""
        training, group = self.training, self.group
        sides = splits.split([aligned(scene) for scene in self.scenes], training.seed)
        layers = layers_to_read(config, design.available(self.scenes))
        windows, held_out = (Windows(parts, layers, config.cell_m) for parts in sides)
        if not windows.codes and config.arch != "height-from-image":
            raise InputError(
                f"No cell of the training labels in {self.data} is marked as changed, so there is nothing to learn."
            )
        config = design.with_kinds(config, windows.codes, self.base.config if self.base else None)
        recipe, terms = design.recipe_for(config, self.network, training)
        blobs = self._carried_prior(config)
        prior = depth.prior_of(config.depth, blobs, "cpu")
        per_epoch = math.ceil(windows.cells / config.tile_cells**2 / recipe.batch_size / group.size)
        steps, seconds = training.epochs and training.epochs * per_epoch, training.minutes and training.minutes * 60
        torch.manual_seed(training.seed)
        network = _initial(config, self.network, self.base)
        unseen = Batches(held_out, config, recipe.batch_size, prior)
        with gdal.failing_as(OutputError, f"{self.target} cannot be written"):
            self.target.parent.mkdir(parents=True, exist_ok=True)
            progress = loop.fit(
                network,
                Batches(windows, config, recipe.batch_size, prior, training.seed, group.rank),
                unseen,
                loop.Plan(recipe, terms, per_epoch, steps, seconds),
                group,
                state,
                self._report,
            )
        if group.rank:
            return None
        effort = {
            "steps": progress.step,
            "batch_size": recipe.batch_size * group.size,
            "minutes": round(progress.seconds / 60, 1),
        }
        card = card | {
            "training": {"pairs": len(sides[0]), "loss": recipe.loss} | effort,
            "validation": {"pairs": len(sides[1])} | [row for row in progress.rounds if row["best"]][-1],
        }
        return finishing.finished(Checkpoint(config, progress.best, blobs, card), unseen, sides[1])

    def _carried_prior(self, config: Config) -> dict[str, bytes]:
        if config.depth != depth.EMBEDDED:
            return {}
        if self.base and not self.network.depth:
            return {depth.EMBEDDED: self.base.blobs[depth.EMBEDDED]}
        return {depth.EMBEDDED: checkpoint.locate(self.network.depth or "").read_bytes()}

    @property
    def _log(self) -> Path:
        return self.target.with_suffix(".log.jsonl")

    def _report(self, progress: Progress) -> None:
        with staging.staging(self.target.parent) as hidden:
            (hidden / "log").write_text("".join(json.dumps(row) + "\n" for row in progress.rounds))
            staging.publish(hidden / "log", self._log)
        if self.watch:
            self.watch(progress.rounds)


def _with_a_prior_at_hand(run: _Run) -> _Run:
    """If DPG-CD's default depth model cannot be had, first fit a small one to the data, or else do without."""
    if run.network.depth or run.config.depth != recipes.DEPTH_MODEL:
        return run
    try:
        depth.from_transformers(recipes.DEPTH_MODEL, "cpu")
        return run
    except CdtoolsError as error:
        log.info("%s", error)
    if not design.has_later_heights(design.available(run.scenes)):
        warn(f"{recipes.DEPTH_MODEL} cannot be loaded, so DPG-CD is trained without a prior. --depth names another.")
        return replace(run, network=replace(run.network, without=(*run.network.without, "depth")))
    warn(f"{recipes.DEPTH_MODEL} cannot be loaded, so a small height-from-image network is trained as the prior.")
    whole = run.training
    brief = Training(
        whole.minutes and whole.minutes * _PRIOR_SHARE,
        whole.epochs and math.ceil(whole.epochs * _PRIOR_SHARE),
        whole.seed,
    )
    small = Network("height-from-image", window_m=run.config.tile_cells * run.config.cell_m)
    first = replace(
        run, target=run.target.with_suffix(f".depth{checkpoint.SUFFIX}"), network=small, training=brief, base=None
    )
    first.complete()
    return replace(run, network=replace(run.network, depth=first.target))


def _given_card(path: PathArg | None) -> dict:
    try:
        return dict(json.loads(Path(path).read_bytes())) if path else {}
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"--card {path} should be a file with one JSON object ({error}).") from error


def _initial(config: Config, choice: Network, base: Checkpoint | None) -> torch.nn.Module:
    """A new network, with every weight of the model started from that fits it."""
    covered = base and (base.config.backbone, base.config.layers) == (config.backbone, config.layers)
    network = networks.build(config, choice.pretrained and not covered)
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
