"""The rows by which a guarded run is judged."""

from dataclasses import replace

import numpy as np

from relae_jax.data.folds import Fold

MOST_ROWS, SHARE = 500, 0.1


def with_rows_aside(fold: Fold) -> Fold:
    """The fold with at most `MOST_ROWS` validation rows: some of its own, or else taken from training.

    No label is read. Groups stay whole, but for the one at which the count is reached.
    """
    source, random = fold.validation or fold.train, np.random.default_rng([fold.seed, fold.index, 1])
    groups = source.dataset.groups
    units = np.arange(len(source))
    if groups is not None:
        units = np.unique(groups[source.indices], return_inverse=True)[1]
    queue = source.indices[np.argsort(random.permutation(len(source))[units], kind="stable")]
    if len(fold.validation):
        return replace(fold, validation=replace(source, indices=np.sort(queue[:MOST_ROWS])))
    if len(source) < 3:
        return replace(fold, validation=source)
    aside, kept = np.split(queue, [min(MOST_ROWS, max(1, int(SHARE * len(source))))])
    train, validation = (replace(source, indices=np.sort(part)) for part in (kept, aside))
    return replace(fold, train=train, validation=validation)
