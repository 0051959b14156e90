"""The codes of a change raster."""

from enum import IntEnum

import numpy as np


class Kind(IntEnum):
    UNCHANGED = 0
    NEW = 1
    DEMOLISHED = 2
    RAISED = 3
    LOWERED = 4
    CHANGED = 5
    UNKNOWN = 255

    @property
    def label(self) -> str:
        return self.name.lower()


# For arithmetic on rasters. With an enum's member, numpy would widen every cell to 64 bits.
UNKNOWN, CHANGED = np.uint8(Kind.UNKNOWN), np.uint8(Kind.CHANGED)

CHANGES = (Kind.NEW, Kind.DEMOLISHED, Kind.RAISED, Kind.LOWERED, Kind.CHANGED)

# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = {
    Kind.UNCHANGED: (240, 240, 240, 255),
    Kind.NEW: (0, 158, 115, 255),
    Kind.DEMOLISHED: (213, 94, 0, 255),
    Kind.RAISED: (0, 114, 178, 255),
    Kind.LOWERED: (230, 159, 0, 255),
    Kind.CHANGED: (204, 121, 167, 255),
    Kind.UNKNOWN: (0, 0, 0, 0),
}


def is_change(codes: np.ndarray) -> np.ndarray:
    return (codes != 0) & (codes != UNKNOWN)
