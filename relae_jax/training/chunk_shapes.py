"""Arrange members into chunks: rectangles of lanes × runs that fit in memory and divide over the hardware."""

import math
from collections import Counter
from dataclasses import dataclass

import numpy as np

LANE_COST = 0.25
"""The work that a lane's runs share, in units of one run's."""


@dataclass(frozen=True)
class ChunkShape:
    lanes: int
    width: int
    devices: int
    shard_lanes: int
    """The lanes that one call of the compiled program trains."""
    threads: int = 1

    @property
    def size(self) -> int:
        return self.lanes * self.width


def _lanes_needed(folds: np.ndarray) -> dict[int, int]:
    """For each width, the lanes that cover members of these `folds`."""
    sizes = Counter(Counter(folds.tolist()).values())  # members of a fold -> folds with that many
    return {w: sum(n * math.ceil(size / w) for size, n in sizes.items()) for w in range(1, max(sizes) + 1)}


def shape_for_devices(folds: np.ndarray, devices: int, most_runs: int, widest: int) -> ChunkShape:
    """The shape whose chunks cover members of these `folds` with the least work, padding included."""

    def option(width: int, needed: int) -> tuple[float, ChunkShape]:
        chunks = math.ceil(needed / max(most_runs // width // devices * devices, devices))
        lanes = math.ceil(needed / chunks / devices) * devices
        return chunks * lanes * (width + LANE_COST), ChunkShape(lanes, width, devices, lanes)

    limit = max(1, min(widest, most_runs // devices))
    options = (option(width, needed) for width, needed in _lanes_needed(folds).items() if width <= limit)
    return min(options, key=lambda option: option[0])[1]


def shape_for_threads(folds: np.ndarray, threads: int, most_runs: int, widest: int) -> ChunkShape:
    """Shards of at most `widest` runs, such that the busiest thread has the least work, padding included."""

    def shard_sizes(width: int, needed: int) -> range:
        """The largest first. Those under half of `widest` would gain too little from `vmap`."""
        largest = max(1, min(widest // width, math.ceil(needed / threads), most_runs // width // threads))
        return range(largest, min(largest, math.ceil(widest / width / 2)) - 1, -1)

    def option(width: int, needed: int, most_in_shard: int) -> tuple[float, ChunkShape]:
        shards = math.ceil(needed / most_in_shard)
        shard = math.ceil(needed / shards)
        at_once = min(shards, max(1, most_runs // width) // shard)
        turns = math.ceil(shards / at_once) * max(1, at_once / threads)  # no thread waits for an epoch's end
        return turns * shard * (width + LANE_COST), ChunkShape(at_once * shard, width, 1, shard, threads)

    widest = max(1, widest)
    options = (
        option(width, needed, size)
        for width, needed in _lanes_needed(folds).items()
        if width <= max(1, min(widest, most_runs))
        for size in shard_sizes(width, needed)
    )
    return min(options, key=lambda option: option[0])[1]


def fill(shape: ChunkShape, members: np.ndarray, folds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A chunk (lanes, width) of the first `members`, and which places are real. Spare places repeat one."""
    lanes: list[np.ndarray] = []
    for fold in np.unique(folds):
        own = members[folds == fold]
        lanes += np.split(own, range(shape.width, len(own), shape.width))
        if len(lanes) >= shape.lanes:
            break
    lanes = lanes[: shape.lanes]
    real = np.zeros((math.ceil(len(lanes) / shape.shard_lanes) * shape.shard_lanes, shape.width), bool)
    for row, lane in zip(real, lanes, strict=False):
        row[: len(lane)] = True
    return np.resize([np.resize(lane, shape.width) for lane in lanes], real.shape), real
