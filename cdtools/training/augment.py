"""Random variations of a labelled window. Its geometry changes as a whole; each date's look changes alone."""

import numpy as np

from cdtools.core.config import DSMS, IMAGES, Config
from cdtools.core.features import Sample
from cdtools.kinds import CHANGED, Kind
from cdtools.training.simulation import camera
from cdtools.training.simulation.noise import Rng, field, log_uniform, pick

_REVERSED = np.arange(256, dtype=np.uint8)
_REVERSED[[Kind.NEW, Kind.DEMOLISHED, Kind.RAISED, Kind.LOWERED]] = (
    Kind.DEMOLISHED,
    Kind.NEW,
    Kind.LOWERED,
    Kind.RAISED,
)
_OTHER_DATE = {"before": "after", "after": "before"}


def augment(rng: Rng, sample: Sample, config: Config) -> Sample:
    turns, mirror = int(rng.integers(4)), rng.choice([1, -1])
    sample = {
        name: np.ascontiguousarray(np.rot90(array, turns, (-2, -1))[..., ::mirror]) for name, array in sample.items()
    }
    mirrored = {_other_date(name) for name in sample} == sample.keys()
    # A mask that names no kinds nearly always marks new buildings, and the reverse is a second task to learn.
    chance = 0.1 if (sample["labels"] == CHANGED).any() else 0.5
    if mirrored and "depth" not in sample and rng.random() < chance:
        sample = swap_dates(sample)
    if config.has_heights:
        _vary_heights(rng, sample)
        if rng.random() < 0.12:
            _end_the_survey(rng, sample)
    for name in sorted(sample):
        if name.endswith("image"):
            sample[name] = _varied_image(rng, sample[name])
    if config.has_heights and config.has_images:
        _mislead(rng, sample)
    return sample


def swap_dates(sample: Sample) -> Sample:
    swapped = {_other_date(name): array for name, array in sample.items()} | {"labels": _REVERSED[sample["labels"]]}
    return swapped | ({"height_change": -sample["height_change"]} if "height_change" in sample else {})


def _other_date(name: str) -> str:
    date, _, layer = name.partition("_")
    return f"{_OTHER_DATE[date]}_{layer}" if date in _OTHER_DATE else name


def _vary_heights(rng: Rng, sample: Sample) -> None:
    shape = sample["labels"].shape
    stretch = np.float32(rng.uniform(0.9, 1.2))
    slope = rng.normal(0, 0.06, 2).astype(np.float32) * (rng.random() < 0.25)
    hillside = (
        np.arange(shape[0], dtype=np.float32)[:, None] * slope[0] + np.arange(shape[1], dtype=np.float32) * slope[1]
    )
    for name in DSMS:
        sample[name] = sample[name] * stretch + hillside + np.float32(rng.normal(0, 0.05))
        if rng.random() < 0.15:
            sample[name] += field(rng, shape, log_uniform(rng, 0.7, 8)) * np.float32(log_uniform(rng, 0.02, 0.3))


def _end_the_survey(rng: Rng, sample: Sample) -> None:
    """A survey's edge cuts through the window, and through whatever stands there."""
    rows, cols = np.indices(sample["labels"].shape, np.float32) / len(sample["labels"]) - 0.5
    angle = rng.uniform(0, 2 * np.pi) * (rng.random() < 0.4) + rng.integers(4) * np.pi / 2
    beyond = rows * np.sin(angle) + cols * np.cos(angle) > rng.uniform(0.12, 0.33)
    for name in DSMS[: rng.integers(1, 3)]:
        sample[name][beyond] = np.nan


def _mislead(rng: Rng, sample: Sample) -> None:
    """Spoil the images now and then, so that a network with heights never depends on them."""
    if rng.random() < 0.04:  # an old orthophoto delivered with a new DSM
        sample[IMAGES[0]] = sample[IMAGES[1]] = sample[IMAGES[rng.integers(2)]]
    dates = [IMAGES, IMAGES[:1], IMAGES[1:]][rng.integers(3)]
    fault = pick(rng, {"none": 62, "off": 24, "dark": 4, "hazy": 4, "missing": 6})
    for name in dates if fault != "none" else ():
        image = sample[name]
        if fault == "off":
            right, down = np.round(rng.uniform(-5, 5, 2))
            image = np.stack([camera.moved(band, right, down) for band in image])
        elif fault == "dark":
            image = np.round(image * (rng.uniform(0.15, 0.55) * 255)) / 255
        elif fault == "hazy":
            image = image + rng.uniform(0.3, 0.8) * (rng.uniform(0.6, 0.9) - image)
        else:
            image = np.where(field(rng, image.shape[1:], 100) > rng.uniform(-2, 0.5), np.float32(np.nan), image)
        sample[name] = image


def _varied_image(rng: Rng, image: np.ndarray) -> np.ndarray:
    image = camera.weathered(rng, image, strength=0.7)
    if rng.random() < 0.5:  # many surveys have no NIR
        image[3] = np.nan
    return image
