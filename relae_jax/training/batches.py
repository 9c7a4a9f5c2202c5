"""Each epoch's batches, and where the rows behind them lie."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, Literal

import numpy as np
from jax.sharding import Mesh

from relae_jax.core import trees
from relae_jax.core.forward import Batch
from relae_jax.data.blocks import is_sparse, row_width, spans
from relae_jax.data.dataset import Dataset
from relae_jax.data.folds import Fold, Rows
from relae_jax.data.preprocessing import fit_preprocessor
from relae_jax.host import memory
from relae_jax.host.blas import threads_for
from relae_jax.host.device import policy
from relae_jax.neighbours import neighbour_graph
from relae_jax.neighbours.search import bucket
from relae_jax.networks.pca_start import neighbour_space
from relae_jax.study.plan import Group
from relae_jax.training import devices
from relae_jax.training.constants import Arrays
from relae_jax.training.preview import companions
from relae_jax.training.vectorize import DeviceRows

PREPARED_BYTES = 64 << 20
CPU_RESIDENT_BYTES = 1 << 30
BLOCK_BYTES = 32 << 20
VALIDATION_SHARE, VALIDATION_VALUES = 0.125, 1 << 22
"""The validation curves use at most this share of an epoch's steps, and this many values of a fold."""

Placement = Literal["prepared", "resident", "streamed"]
Graphs = dict[tuple[Rows, int, int], np.ndarray]


def choose_placement(group: Group) -> tuple[Placement, int]:
    """Where the rows go, and the bytes that they take on each device.

    prepared: preprocessed once for each fold; for small data, and for what the device cannot preprocess.
    resident: one raw copy, with each fold's preprocessing applied after the gather.
    streamed: the host reads and preprocesses a block of batches while the device trains on the last.
    """
    x, scalings = group.dataset.x, [fold.preprocessor for fold in group.folds]
    room = CPU_RESIDENT_BYTES if policy().on_cpu else memory.device_bytes() // 2
    room = min(room, memory.host_bytes() // 4)  # the host holds a dense copy on the way
    prepared = sum(4 * len(fold.train) * fold.preprocessor.width for fold in group.inner_folds)
    if prepared <= min(PREPARED_BYTES, room):
        return "prepared", prepared
    resident = x.shape[0] * row_width(x) * (1 if x.dtype == np.uint8 else 4)
    alike = len({tuple(None if part is None else part.shape for part in p) for p in scalings}) == 1
    if resident <= room and alike and not is_sparse(x) and all(p.fits_float32 for p in scalings):
        return "resident", resident
    return ("prepared", prepared) if prepared <= room else ("streamed", 2 * BLOCK_BYTES)


class Batches:
    """Folds are given by their position in `group.folds`. `graphs` is a cache that groups share.

    Where a fold's `fitted` values hold principal components, neighbours are found in the leading ones.
    """

    def __init__(
        self, group: Group, graphs: Graphs, with_labels: bool = False, fitted: Sequence[Arrays] = ()
    ) -> None:
        self.group, self.graphs, self.with_labels = group, graphs, with_labels
        self.components = {position: own for position, own in enumerate(fitted) if "pca_axes" in own}
        self.placement, self.bytes = choose_placement(group)
        self._starts = np.cumsum([0, *(len(fold.train) for fold in group.inner_folds)])
        self._on_devices: dict[Mesh, DeviceRows] = {}

    def on_devices(self, mesh: Mesh) -> DeviceRows:
        if mesh not in self._on_devices:
            rows = DeviceRows(self._training_rows(), self._validation)
            self._on_devices = {mesh: devices.put(rows, mesh, replicate=True)}
        return self._on_devices[mesh]

    def preprocessors(self, folds: np.ndarray) -> Any:
        """Those that the device must apply, stacked by lane."""
        if self.placement != "resident":
            return None
        return trees.stacked([self.group.folds[fold].preprocessor for fold in folds])

    def orders(self, folds: np.ndarray, epoch: int) -> dict[int, np.ndarray]:
        """For each of these folds, the epoch's (steps, batch, 1 + companions) positions in its training rows.

        Every row comes once; the last batch is filled from the first, so nothing is ever padded.
        """
        group, orders = self.group, {}
        for position in set(folds.tolist()):
            fold = group.inner_folds[position]
            generator = np.random.default_rng([fold.seed, fold.index, epoch % 2**32])
            order = self._order(fold.train, position, group.steps * group.batch, generator)
            orders[position] = order.reshape(group.steps, group.batch, -1)
        return orders

    def blocks(self, orders: dict[int, np.ndarray], folds: np.ndarray) -> Iterator[Batch]:
        """The batches of `orders` for lanes of these folds, as `vectorize.advance` takes them."""
        group, count = self.group, 1
        if self.placement == "streamed":
            step_bytes = 4 * len(folds) * orders[folds[0]][0].size * group.folds[0].preprocessor.width
            count = min(group.steps, math.ceil(group.steps * step_bytes / BLOCK_BYTES))
        for steps in np.array_split(np.arange(group.steps), count):
            span = slice(steps[0], steps[-1] + 1)
            made = {fold: self._block(fold, orders[fold][span]) for fold in set(folds.tolist())}
            if len(folds) > 1:
                yield trees.stacked([made[fold] for fold in folds])
            else:
                yield trees.take(made[folds[0]], np.newaxis)  # with no copy

    def _block(self, position: int, order: np.ndarray) -> Batch:
        train = self.group.inner_folds[position].train
        if self.placement == "streamed":
            return self._read(train, order)
        numbers = order + self._starts[position] if self.placement == "prepared" else train.indices[order]
        return self._labelled(numbers.astype(np.int32), train, order)

    def _read(self, rows: Rows, order: np.ndarray) -> Batch:
        return self._labelled(rows.features(order.ravel()).reshape(*order.shape, -1), rows, order)

    def _labelled(self, values: Any, rows: Rows, order: np.ndarray) -> Batch:
        if not self.with_labels or self.group.labels is None:
            return Batch(values)
        numbers = rows.indices[order[..., 0]]
        return Batch(values, self.group.labels[numbers], rows.dataset.labelled[numbers])  # type: ignore[arg-type]

    def _order(self, rows: Rows, position: int, size: int, generator: np.random.Generator) -> np.ndarray:
        order = np.resize(generator.permutation(len(rows)).astype(np.int32), size)
        model = self.group.algorithm.model
        if not (model.paired or model.neighbourhoods):
            return order[:, None]
        count = max(1, min(self.group.algorithm.settings["neighbours"], len(rows) - 1))
        count = companions(self.group) if model.neighbourhoods else count
        graph = self._graph(rows, position, count)
        if model.neighbourhoods and not model.paired:
            return np.column_stack([order, graph.take(order, axis=0)])
        partner = generator.integers(count, size=(size, 1))
        turns = partner + np.arange(companions(self.group))
        return np.column_stack([order, graph[order[:, None], turns % count]])

    def _graph(self, rows: Rows, position: int, count: int) -> np.ndarray:
        fitted = self.components.get(position)
        key = rows, count, fitted["pca_axes"].shape[1] if fitted else 0
        if key not in self.graphs:
            searched = _leading_components(rows, fitted) if fitted else rows
            self.graphs[key] = neighbour_graph(searched, count, self.group.folds[position].seed)
        return self.graphs[key]

    def _training_rows(self) -> np.ndarray | None:
        x, folds = self.group.dataset.x, self.group.inner_folds
        if self.placement == "resident":
            return np.asarray(x, np.uint8 if x.dtype == np.uint8 else np.float32).reshape(len(x), -1)
        if self.placement == "streamed":
            return None
        count = int(self._starts[-1])
        if self.bytes <= PREPARED_BYTES:
            count = bucket(count)  # so folds of about one size compile once
        rows = np.zeros((count, folds[0].preprocessor.width), np.float32)
        for fold, start in zip(folds, self._starts, strict=False):
            for span in spans(len(fold.train), rows.shape[1]):
                rows[start : start + len(fold.train)][span] = fold.train.features(span)
        return rows

    @cached_property
    def _validation(self) -> Batch | None:
        """The same batches for every epoch. A validation row's neighbours are other validation rows."""
        group = self.group
        fewest = min((len(fold.validation) for fold in group.folds if len(fold.validation)), default=0)
        if not fewest:
            return None
        batch, width = min(group.batch, fewest), (1 + companions(group)) * group.network.architecture.features
        affordable = min(VALIDATION_SHARE * group.steps, VALIDATION_VALUES // (batch * width))
        steps = max(1, min(fewest // batch, int(affordable)))

        def batches(position: int, fold: Fold) -> Batch:
            rows = fold.validation if len(fold.validation) else fold.train  # those values are thrown away
            order = self._order(rows, position, steps * batch, np.random.default_rng([fold.seed, fold.index]))
            return self._read(rows, order.reshape(steps, batch, -1))

        return trees.stacked([batches(position, fold) for position, fold in enumerate(group.folds)])


def _leading_components(rows: Rows, fitted: Arrays) -> Rows:
    width = rows.preprocessor.width
    blocks = map(rows.features, spans(len(rows), width))
    with threads_for(width):
        data = Dataset(np.concatenate([neighbour_space(block, fitted) for block in blocks]))
    return Rows(data, np.arange(len(rows)), fit_preprocessor(data, np.arange(1), "none"))
