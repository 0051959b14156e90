"""Two dates from real single-date images and their footprints.

Nearly every cell is made to look different at the two dates, whether or not a building changed. So the marks
of pasting give nothing away, and a network has to find the buildings at each date.
"""

import cv2
import numpy as np

from cdtools.kinds import Kind
from cdtools.training.simulation import camera, paving
from cdtools.training.simulation.noise import Rng, blur, field, grown, log_uniform, opened
from cdtools.training.simulation.photos import SHADOW_CELLS, Album, Photo, clear_of

_HOUSE_CELLS = 3000


def two_images(rng: Rng, first: Photo, album: Album) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Before, after and their labels. Images are (3, rows, columns) with white at 1."""
    shape = first.roofs.shape
    second, ground, other = first.copy(), album.mosaic(rng, shape, open_ground=True), album.mosaic(rng, shape)

    def some(roofs: np.ndarray, zone: np.ndarray, chance: float) -> np.ndarray:
        """The whole buildings that lie mostly in a zone, and others by chance."""
        count, labels = cv2.connectedComponents(roofs.view(np.uint8), connectivity=4)
        inside = np.bincount(labels[zone], minlength=count) > 0.5 * np.bincount(labels.ravel(), minlength=count)
        return roofs & (inside | (rng.random(count) < chance))[labels]

    def zone(least: float, most: float) -> np.ndarray:
        return field(rng, shape, log_uniform(rng, 30, 200)) > rng.uniform(least, most)

    cleared, developed = zone(-0.4, 1.4), zone(0, 1.8)
    gone = some(first.roofs, cleared | developed, rng.uniform(0, 0.15))
    kept = first.roofs & ~gone
    second.paste(
        ground, (cleared | zone(-1, 1.5) | grown(gone, 2 * SHADOW_CELLS)) & ~grown(kept, rng.integers(1, 5)), 1.5
    )
    second.roofs = kept.copy()

    clashing = some(other.roofs, first.roofs, 0) | _touching(other.roofs, grown(kept, 1))
    built = some(other.roofs, developed, rng.uniform(0, 0.1)) & ~clashing
    plots = (developed & clear_of(other.roofs & ~built)) | grown(built, rng.integers(1, 6))
    second.paste(other, plots & ~kept & ~(other.roofs & ~built), 1)

    if rng.random() < 0.7:
        paving.pave(rng, second)
    if rng.random() < 0.4:  # where buildings went, so did their streets
        first = first.copy()
        paving.pave(rng, first)

    dates = [first, second][:: rng.choice([1, -1])]
    old, new = (date.roofs for date in dates)
    labels = np.zeros(shape, np.uint8)
    labels[new & ~old], labels[old & ~new] = Kind.NEW, Kind.DEMOLISHED
    # One roof in place of another, and the slivers that they leave, are neither clearly new nor unchanged.
    labels[(gone & built) | ((old ^ new) & ~grown(opened(old ^ new, 2), 2)) | ~first.known] = Kind.UNKNOWN
    before, after = (np.where(first.known, _on_another_day(rng, date), np.float32(np.nan)) for date in dates)
    return before, after, labels


def _touching(roofs: np.ndarray, mask: np.ndarray) -> np.ndarray:
    count, labels = cv2.connectedComponents(roofs.view(np.uint8), connectivity=4)
    return roofs & (np.bincount(labels[mask], minlength=count) > 0)[labels]


def _on_another_day(rng: Rng, photo: Photo) -> np.ndarray:
    """Other roof colours, another season, other shadows and another lean."""
    shape, image = photo.roofs.shape, photo.rgb.astype(np.float32) / 255
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)[..., None]
    count, labels = cv2.connectedComponents(photo.roofs.view(np.uint8), connectivity=4)
    # Slate, shingle and felt are the commonest roofs that the open images lack.
    dulled = rng.random((count, 1)) < rng.choice([0.05, 0.4, 0.9])
    vividness = np.where(dulled, rng.uniform(0, 0.3, (count, 1)), 1).astype(np.float32)
    gains = np.exp(rng.normal(0, 0.12, (count, 1)) + rng.normal(0, 0.035, (count, 3)) - dulled * rng.uniform(0, 0.55))
    vividness[0], gains[0] = rng.uniform(0.4, 1.3), np.exp(rng.normal(0, 0.15) + rng.normal(0, 0.06, 3))
    image = (grey + vividness[labels] * (image - grey)) * gains.astype(np.float32)[labels]
    if rng.random() < 0.4:
        _shingle(rng, image, labels, rng.random(count) < rng.uniform(0.3, 1))
    if rng.random() < 0.75:
        storeys = (rng.uniform(2.5, 7, count).astype(np.float32) * (np.arange(count) > 0))[labels]
        light = camera.shadows(storeys, *camera.sun(rng))
        image *= (1 - rng.uniform(0.3, 0.7) * blur((1 - light) * ~photo.roofs, 0.7))[..., None]
    rows, cols = (
        axis + np.float32(rng.normal(0, 0.5)) + field(rng, shape, 60) * np.float32(rng.uniform(0, 0.8))
        for axis in np.indices(shape, np.float32)
    )
    image = cv2.remap(image, cols, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return camera.weathered(rng, np.moveaxis(image, 2, 0) * np.float32(log_uniform(rng, 0.6, 1.25)), 0.6)


def _shingle(rng: Rng, image: np.ndarray, labels: np.ndarray, chosen: np.ndarray) -> None:
    """Give some houses a dark hipped roof, which only the light on its slopes tells from the ground."""
    chosen = chosen & (np.bincount(labels.ravel()) < _HOUSE_CELLS) & (np.arange(len(chosen)) > 0)
    roofs = chosen[labels]
    down, across = np.gradient(blur(cv2.distanceTransform(roofs.view(np.uint8), cv2.DIST_L2, 3), 0.7))
    azimuth = camera.sun(rng)[0]
    light = 1 + rng.uniform(0.08, 0.4) * (across * np.cos(azimuth) + down * np.sin(azimuth))
    count = len(chosen)
    colours = log_uniform(rng, 0.25, 0.5) * np.exp(rng.normal(0, 0.15, (count, 1)))
    colours = colours * (1 + rng.uniform(-0.02, 0.13, (count, 1)) * [1, 0, -1])
    image[roofs] = 0.85 * colours[labels[roofs]] * light[roofs, None] + 0.15 * image[roofs]
