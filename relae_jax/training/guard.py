"""Whether training has improved on its start, judged without labels on rows that it has not seen."""

import math
from functools import cached_property

import jax
import numpy as np

from relae_jax.core.stack import Stack
from relae_jax.core.statistics import sample_size
from relae_jax.data.blocks import spans
from relae_jax.data.folds import Fold
from relae_jax.host.blas import threads_for

NEIGHBOURS, MOST_REFERENCES, BLOCK_ROWS = 10, 2000, 256
RECALL_WORTH = 5
"""A gain of 0.01 in recall counts as much as 5% less squared error."""
RECALL_SLACK = 0.15
"""Over the root of the number of rows, about one standard error of a change in recall."""


class Guard:
    """A fold's validation rows are queries among its training rows: a dozen have no neighbourhoods."""

    def __init__(self, fold: Fold, is_map: bool) -> None:
        self.fold, self.is_map = fold, is_map
        count = min(MOST_REFERENCES, sample_size(len(fold.train), fold.preprocessor.width))
        random = np.random.default_rng([fold.seed, fold.index])
        self.references = np.sort(random.choice(len(fold.train), count, replace=False))

    def scores(self, stack: Stack) -> np.ndarray:
        """(runs, 2) each run's squared error and recall. The stack takes rows as the fold scales them."""
        queries, references = self._rows()
        x, count, scores = np.concatenate([queries, references]), len(queries), []
        blocks = [_padded(x[span]) for span in spans(len(x), 0, BLOCK_ROWS)]  # one shape, one compilation
        query_blocks = math.ceil(count / BLOCK_ROWS)
        for run in (jax.device_put(stack[number : number + 1]) for number in range(len(stack))):
            codes = [run.encode(block) for block in blocks]
            x_hat = [run.decode(codes[block], blocks[block]) for block in range(query_blocks)]
            code, x_hat = (np.concatenate(parts, axis=1)[0] for parts in (codes, x_hat))
            found = _nearest(code[:count], code[count : len(x)])
            recall = (found[:, :, None] == self._neighbours[:, None]).any(axis=2).mean()
            scores.append((np.mean(np.square(x_hat[:count] - queries), dtype=float), recall))
        return np.array(scores)

    def costs(self, scores: np.ndarray, at_start: np.ndarray) -> np.ndarray:
        """(runs,) lower is better; infinite where either score is worse than at the start."""
        error, recall = scores.T
        if self.is_map:
            return -recall
        slack = RECALL_SLACK / np.sqrt(len(self.fold.validation))
        no_worse = (error <= at_start[:, 0]) & (recall >= at_start[:, 1] - slack)
        return np.where(no_worse, np.log(error + 1e-30) - RECALL_WORTH * recall, np.inf)

    def _rows(self) -> tuple[np.ndarray, np.ndarray]:
        return self.fold.validation.features(), self.fold.train.features(self.references)

    @cached_property
    def _neighbours(self) -> np.ndarray:
        return _nearest(*self._rows())


def _padded(block: np.ndarray) -> np.ndarray:
    return np.pad(block, ((0, BLOCK_ROWS - len(block)), (0, 0)))


def _nearest(queries: np.ndarray, references: np.ndarray) -> np.ndarray:
    """(queries, k) positions in no order. So few rows take NumPy less time than a compilation."""
    k, centre = min(NEIGHBOURS, math.ceil(len(references) / 2)), references.mean(axis=0)
    queries, references = queries - centre, references - centre
    with threads_for(queries.shape[1]):
        distances = np.square(references).sum(axis=1) - 2 * queries @ references.T
    return np.argpartition(distances, k - 1, axis=1)[:, :k]
