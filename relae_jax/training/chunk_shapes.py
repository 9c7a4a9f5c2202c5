"""Arrange members into packs: rectangles of lanes × runs that fit in memory and divide over devices."""

import math
from collections import Counter
from dataclasses import dataclass

import numpy as np

LANE_COST = 0.5
"""The work that a lane's runs share, in units of one run's."""


@dataclass(frozen=True)
class Shape:
    lanes: int
    width: int
    devices: int

    @property
    def size(self) -> int:
        return self.lanes * self.width


def choose_shape(folds: np.ndarray, devices: int, most_runs: int, widest: int) -> Shape:
    """The shape whose packs cover members of these `folds` with the least work, padding included."""
    sizes = Counter(Counter(folds.tolist()).values())  # members of a fold -> folds with that many

    def option(width: int) -> tuple[float, Shape]:
        needed = sum(count * math.ceil(size / width) for size, count in sizes.items())
        packs = math.ceil(needed / max(most_runs // width // devices * devices, devices))
        lanes = math.ceil(needed / packs / devices) * devices
        return packs * lanes * (width + LANE_COST), Shape(lanes, width, devices)

    widths = range(1, max(1, min(max(sizes), widest, most_runs // devices)) + 1)
    return min(map(option, widths), key=lambda option: option[0])[1]


def fill(shape: Shape, members: np.ndarray, folds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A pack (lanes, width) of the first `members`, and which places are real. Spare places repeat one."""
    lanes: list[np.ndarray] = []
    for fold in np.unique(folds):
        own = members[folds == fold]
        lanes += np.split(own, range(shape.width, len(own), shape.width))
        if len(lanes) >= shape.lanes:
            break
    lanes = lanes[: shape.lanes]
    real = np.zeros((shape.lanes, shape.width), bool)
    for row, lane in zip(real, lanes, strict=False):
        row[: len(lane)] = True
    return np.resize([np.resize(lane, shape.width) for lane in lanes], real.shape), real
