"""Classical feature extractors, fitted on a fold's training rows and scored like any run."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np

from relae_jax import metrics as metric_names
from relae_jax.data.folds import Fold
from relae_jax.errors import InputError, import_extra, unknown
from relae_jax.evaluation.baselines import classical
from relae_jax.evaluation.baselines.issml import issml
from relae_jax.evaluation.baselines.itml import itml
from relae_jax.evaluation.baselines.mmd_isomap import mmd_isomap
from relae_jax.evaluation.coders import FIT_VALUES, Embedding, sample
from relae_jax.evaluation.scoring import score_stack


@dataclass(frozen=True)
class Baseline:
    fit: Callable[..., Embedding]
    """(x, latent, seed) -> Embedding, or (x, labels, latent, seed) if it uses labels. It may overwrite x."""
    most_rows: int = FIT_VALUES
    """It is fitted on a random sample of this many training rows, where there are more."""
    uses_labels: bool = False
    our_reading: bool = False
    """The method's own paper was not available, so the details are ours."""
    follows_latent: bool = True

    def suits(self, fold: Fold) -> bool:
        return not self.uses_labels or fold.train.dataset.task == "classification"


BASELINES = {
    "majority": Baseline(classical.majority, follows_latent=False),
    "raw": Baseline(classical.raw, most_rows=2, follows_latent=False),
    "pca": Baseline(classical.pca),
    "kernel-pca": Baseline(classical.kernel_pca, most_rows=5000),
    "lda": Baseline(classical.lda, most_rows=60_000, uses_labels=True),
    "isomap": Baseline(classical.isomap, most_rows=3000),
    "lle": Baseline(classical.lle, most_rows=3000),
    "umap": Baseline(classical.umap, most_rows=100_000),
    "itml": Baseline(itml, most_rows=20_000, uses_labels=True),
    "issml": Baseline(issml, most_rows=10_000, uses_labels=True, our_reading=True),
    "mmd-isomap": Baseline(mmd_isomap, most_rows=2000, uses_labels=True, our_reading=True),
}
ALWAYS = ("majority", "raw", "pca")


def check_baseline(name: str, fold: Fold) -> None:
    """Refuse a baseline that is unknown, not installed, or in need of labels that the data lacks."""
    if name not in BASELINES:
        raise unknown("baseline", name, BASELINES)
    if not BASELINES[name].suits(fold):
        raise InputError(f"the {name} baseline needs class labels; train with --label, or leave it out")
    if name == "umap":
        import_extra("umap", "umap")


def fit_baseline(name: str, fold: Fold, latent: int) -> Embedding:
    """Fit a baseline with codes of `latent` units, or as many as the training rows allow."""
    check_baseline(name, fold)
    baseline, rows, width = BASELINES[name], fold.train, fold.preprocessor.width
    positions = sample(len(rows), min(baseline.most_rows, max(2, FIT_VALUES // width)))
    x = rows.features(positions)
    latent = max(1, min(latent, width, len(x) - 1))
    if baseline.follows_latent and not np.ptp(x, axis=0).any():  # equal rows have no structure to fit
        return classical.majority(x, latent, fold.seed)
    if baseline.uses_labels:
        labels = np.unique(np.asarray(rows.y)[positions], return_inverse=True)[1]
        if not 0 < labels.max() < len(labels) - 1:
            raise InputError(f"the {name} baseline needs two classes, and two rows of one; leave it out")
        return baseline.fit(x, labels, latent, fold.seed)
    embedding = baseline.fit(x, latent, fold.seed)
    return embedding if len(x) == len(rows) else replace(embedding, training_codes=None)


def score_baseline(
    name: str, fold: Fold, latent: int, metrics: str | Iterable[str] = metric_names.DEFAULT
) -> dict[str, float]:
    """A baseline's metrics by column name, as `score_stack` gives a run's."""
    chosen = metric_names.choose("metric", metrics, metric_names.ALL)
    if name == "majority":  # it has no codes to take distances between
        chosen = tuple(set(chosen) - metric_names.NEIGHBOURHOOD - metric_names.CLASS_GEOMETRY)
    scores = score_stack(fit_baseline(name, fold, latent), fold, chosen)
    return {column: float(values[0]) for column, values in scores.items()}
