"""Each epoch's batches, and where the rows behind them lie."""

import math
from collections.abc import Iterator
from typing import Any, Literal

import jax
import numpy as np
from jax.sharding import Mesh

from relae_jax.data.blocks import is_sparse, row_width
from relae_jax.data.folds import Fold
from relae_jax.neighbours import neighbour_graph
from relae_jax.study.plan import Group
from relae_jax.training import devices, memory

PREPARED_BYTES = 64 << 20
CPU_RESIDENT_BYTES = 1 << 30
BLOCK_BYTES = 32 << 20

Placement = Literal["prepared", "resident", "streamed"]
Graphs = dict[tuple[Fold, int], np.ndarray]


def choose_placement(group: Group) -> tuple[Placement, int]:
    """Where the rows go, and the bytes that they take on each device.

    prepared: preprocessed once for each fold; for small data, and for what the device cannot preprocess.
    resident: one raw copy, with each fold's preprocessing applied after the gather.
    streamed: the host reads and preprocesses a block of batches while the device trains on the last.
    """
    x, scalings = group.source.dataset.x, [fold.preprocessor for fold in group.folds]
    room = CPU_RESIDENT_BYTES if memory.on_cpu() else memory.device_bytes() // 2
    prepared = sum(4 * len(fold.train) * fold.preprocessor.width for fold in group.folds)
    if prepared <= min(PREPARED_BYTES, room):
        return "prepared", prepared
    resident = x.shape[0] * row_width(x) * (1 if x.dtype == np.uint8 else 4)
    alike = len({tuple(None if part is None else part.shape for part in p) for p in scalings}) == 1
    if resident <= room and alike and not is_sparse(x) and all(p.fits_float32 for p in scalings):
        return "resident", resident
    return ("prepared", prepared) if prepared <= room else ("streamed", 2 * BLOCK_BYTES)


class Feed:
    """Folds are given by their position in `group.folds`. `graphs` is a cache that groups share."""

    def __init__(self, group: Group, graphs: Graphs) -> None:
        self.group, self.graphs = group, graphs
        self.placement, self.bytes = choose_placement(group)
        self._starts = np.cumsum([0, *(len(fold.train) for fold in group.folds)])
        self._data: dict[Mesh, jax.Array] = {}

    def data(self, mesh: Mesh) -> jax.Array | None:
        """The rows (n, columns) on every device; None when they are streamed."""
        if self.placement != "streamed" and mesh not in self._data:
            x = self.group.source.dataset.x
            if self.placement == "prepared":
                x = np.concatenate([fold.train.features() for fold in self.group.folds])
            x = np.asarray(x, np.uint8 if x.dtype == np.uint8 else np.float32).reshape(len(x), -1)
            self._data = {mesh: devices.put(x, mesh, replicate=True)}
        return self._data.get(mesh)

    def preprocessors(self, folds: np.ndarray) -> Any:
        """Those that the device must apply, stacked by lane."""
        if self.placement != "resident":
            return None
        return jax.tree.map(
            lambda *parts: np.stack(parts), *(self.group.folds[f].preprocessor for f in folds)
        )

    def blocks(self, folds: np.ndarray, epoch: int) -> Iterator[np.ndarray]:
        """The epoch's batches for lanes of these folds, as `batching.advance` takes them."""
        orders = {fold: self.order(self.group.folds[fold], epoch) for fold in set(folds.tolist())}
        if self.placement != "streamed":
            for fold, order in orders.items():
                prepared = self.placement == "prepared"
                orders[fold] = (
                    order + self._starts[fold] if prepared else self.group.folds[fold].train.indices[order]
                )
            yield np.array([orders[fold] for fold in folds.tolist()], np.int32)
            return
        step_bytes = 4 * len(folds) * orders[folds[0]][0].size * self.group.folds[0].preprocessor.width
        count = min(self.group.steps, math.ceil(self.group.steps * step_bytes / BLOCK_BYTES))
        for steps in np.array_split(np.arange(self.group.steps), count):
            rows = {fold: self._rows(self.group.folds[fold], order[steps]) for fold, order in orders.items()}
            yield np.stack([rows[fold] for fold in folds]) if len(folds) > 1 else rows[folds[0]][None]

    def order(self, fold: Fold, epoch: int) -> np.ndarray:
        """(steps, batch, 1 + companions) positions among the fold's training rows.

        Every row comes once; the last batch is filled from the first, so nothing is ever padded.
        """
        group, model = self.group, self.group.objective.model
        generator = np.random.default_rng([fold.seed, fold.index, epoch % 2**32])
        size = group.steps * group.batch
        order = generator.permutation(len(fold.train))[np.arange(size) % len(fold.train), None]
        if model.paired or model.neighbourhoods:
            graph = self._graph(fold)
            count = graph.shape[1]  # the neighbours follow in turn from a random first one
            turns = generator.integers(count, size=(size, 1)) + np.arange(
                count if model.neighbourhoods else 1
            )
            order = np.hstack([order, graph[order, turns % count]])
        return order.reshape(group.steps, group.batch, -1)

    def _graph(self, fold: Fold) -> np.ndarray:
        key = fold, max(1, min(self.group.objective.spec.neighbours, len(fold.train) - 1))
        if key not in self.graphs:
            self.graphs[key] = neighbour_graph(fold.train, key[1], fold.seed)
        return self.graphs[key]

    @staticmethod
    def _rows(fold: Fold, order: np.ndarray) -> np.ndarray:
        return fold.train.features(order.ravel()).reshape(*order.shape, -1)
