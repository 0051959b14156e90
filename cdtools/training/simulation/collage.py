"""Two dates from one real image and its footprints: buildings painted out, and others pasted in."""

import cv2
import numpy as np

from cdtools.kinds import Kind
from cdtools.training.simulation import camera
from cdtools.training.simulation.noise import Rng, blur, field, grown

_SHADOW_CELLS = 4


def two_images(rng: Rng, image: np.ndarray, footprints: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Before, after and their labels. Images are (bands, rows, columns)."""
    count, buildings = cv2.connectedComponents(footprints.view(np.uint8), connectivity=4)
    fates = rng.choice(3, count, p=np.array([0, 0.3, 0.1]) * (share := rng.uniform(0.1, 1.5)) + [1 - 0.4 * share, 0, 0])
    dates, labels = [], np.zeros(footprints.shape, np.uint8)
    for fate in (1, 2):
        absent = footprints & (fates[buildings] == fate)
        # Open ground is repainted too, or the marks of repainting would give every change away.
        decoys = field(rng, footprints.shape, rng.uniform(8, 25)) > 1.2
        erased = (grown(absent, _SHADOW_CELLS) | decoys) & ~(footprints & ~absent)
        dates.append(_repainted(rng, image, erased, ~grown(footprints, _SHADOW_CELLS)))
        labels[absent] = Kind.CHANGED
    for index in rng.permutation(np.arange(1, count))[: rng.integers(0, 4)]:
        offset = rng.integers(0, footprints.shape)
        pasted = np.roll(buildings == index, offset, (0, 1))
        if not (pasted & (grown(footprints, 2) | (labels > 0))).any():
            dates[1] = _blended(dates[1], np.roll(image, offset, (1, 2)), pasted)
            labels[pasted] = Kind.CHANGED
    labels[np.isnan(image[0])] = Kind.UNKNOWN
    before, after = (camera.weathered(rng, date) for date in dates)
    return before, after, labels


def _repainted(rng: Rng, image: np.ndarray, wanted: np.ndarray, open_ground: np.ndarray) -> np.ndarray:
    """Cover some cells with open ground from elsewhere in the image."""
    result, wanted, open_ground = image, wanted.copy(), open_ground & ~np.isnan(image[0])
    for _ in range(24):
        offset = rng.integers(0, wanted.shape)
        if (covered := wanted & np.roll(open_ground, offset, (0, 1))).any():
            result = _blended(result, np.roll(image, offset, (1, 2)), covered)
            wanted &= ~covered
    mean = np.nanmean(image[:, open_ground] if open_ground.any() else image.reshape(len(image), -1), axis=1)
    return _blended(result, np.broadcast_to(mean[:, None, None], image.shape), wanted)


def _blended(under: np.ndarray, over: np.ndarray, mask: np.ndarray) -> np.ndarray:
    opacity = np.maximum(blur(mask.astype(np.float32), 0.7), mask)
    return np.where((opacity > 0.01) & (over == over), under + opacity * (over - under), under)
