"""The table of baselines: methods that are fitted on a fold's training rows and scored like runs."""

import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from importlib.util import find_spec
from typing import Any

import numpy as np

from relae_jax.data.folds import Fold
from relae_jax.errors import InputError, import_extra, unknown
from relae_jax.evaluation.baselines import classical
from relae_jax.evaluation.baselines.issml import issml
from relae_jax.evaluation.baselines.itml import itml
from relae_jax.evaluation.baselines.mmd_isomap import mmd_isomap
from relae_jax.evaluation.encoders import FIT_VALUES, Embedding, sample
from relae_jax.evaluation.labels import labelled_positions, learnable_task
from relae_jax.evaluation.scoring import score_stack
from relae_jax.host.functions import definition_hash
from relae_jax.metrics import DEFAULT
from relae_jax.models import MODELS


@dataclass(frozen=True)
class Baseline:
    fit: Callable[..., Embedding]
    """(x, latent, seed) -> Embedding, or (x, labels, latent, seed) if it uses labels. It may overwrite x."""
    most_rows: int = FIT_VALUES
    """It is fitted on a random sample of this many training rows, where there are more."""
    uses_labels: bool = False
    """If so it is fitted on the labelled rows, with class numbers from 0."""
    takes_targets: bool = False
    """Whether numeric targets serve it as labels too."""
    our_reading: bool = False
    """The method's own paper was not available, so the details are ours."""
    follows_latent: bool = True
    extra: str | None = None
    """The optional library that it needs, which is also the name of the extra that installs it."""
    definition: str | None = None
    """A hash of a user's factory, so that its stored scores are dropped when it is edited."""

    @property
    def is_installed(self) -> bool:
        return self.extra is None or find_spec(self.extra) is not None

    def suits(self, fold: Fold) -> bool:
        tasks = ("classification", "regression") if self.takes_targets else ("classification",)
        return not self.uses_labels or learnable_task(fold.train) in tasks


BASELINES = {
    "majority": Baseline(classical.majority, follows_latent=False),
    "raw": Baseline(classical.raw, most_rows=2, follows_latent=False),
    "pca": Baseline(classical.pca),
    "kernel-pca": Baseline(classical.kernel_pca, most_rows=5000),
    "lda": Baseline(classical.lda, most_rows=60_000, uses_labels=True),
    "isomap": Baseline(classical.isomap, most_rows=3000),
    "lle": Baseline(classical.lle, most_rows=3000),
    "umap": Baseline(classical.umap, most_rows=100_000, extra="umap"),
    "pacmap": Baseline(classical.pacmap, most_rows=100_000, extra="pacmap"),
    "itml": Baseline(itml, most_rows=20_000, uses_labels=True),
    "issml": Baseline(issml, most_rows=10_000, uses_labels=True, our_reading=True),
    "mmd-isomap": Baseline(mmd_isomap, most_rows=2000, uses_labels=True, our_reading=True),
}
BUILT_IN = tuple(BASELINES)
ALWAYS = ("majority", "raw", "pca")


def register_baseline(
    name: str, factory: Any, *, uses_labels: bool = False, most_rows: int = FIT_VALUES
) -> None:
    """Make a scikit-learn transformer a baseline, for `evaluate(baselines=[name])`.

    Args:
        factory: A function `(latent) -> transformer` or `(latent, seed) -> transformer`. Or a transformer
            or its class, whose `n_components` is then set to the study's code size. A `random_state` that
            is unset becomes the fold's seed. With an `inverse_transform`, the baseline has an `mse` too.
        uses_labels: Whether `fit` is given the labelled training rows and their labels, or all rows alone.
        most_rows: Fit on a random sample of this many training rows, where there are more.

    >>> import relae_jax
    >>> from sklearn.decomposition import TruncatedSVD
    >>> relae_jax.register_baseline("svd", lambda latent: TruncatedSVD(latent))
    >>> study = relae_jax.Study(data="digits", model="bae", hidden=(), latent=2, epochs=1)
    >>> results = relae_jax.train(study, progress=False)
    >>> relae_jax.evaluate(results, baselines=["svd"], progress=False).table["model"].tolist()
    ['bae', 'majority', 'raw', 'pca', 'svd']
    """
    if not isinstance(name, str) or not name.replace("-", "_").isidentifier():
        raise InputError(f"a baseline's name must be a word, with underscores or dashes; {name!r} is not")
    if name in (*BUILT_IN, "all", *MODELS):
        kind = "a model" if name in MODELS else "a built-in baseline"
        raise InputError(f"{name} is already {kind}; give the baseline another name")
    if not (callable(factory) or hasattr(factory, "fit")):
        raise InputError(
            f"the baseline {name} needs a scikit-learn transformer, or a function that makes one"
        )
    if most_rows < 2:
        raise InputError(f"most_rows must be at least 2, not {most_rows}")

    def fit(x: np.ndarray, labels: np.ndarray | None, latent: int, seed: int) -> Embedding:
        model = _transformer(factory, latent, seed)
        if not (hasattr(model, "fit") and hasattr(model, "transform")):
            kind = type(model).__name__
            raise InputError(
                f"the baseline {name} cannot encode held-out rows: {kind} lacks fit or transform"
            )
        return classical.from_transformer(model, x, labels)

    BASELINES[name] = Baseline(
        fit if uses_labels else lambda x, latent, seed: fit(x, None, latent, seed),
        most_rows,
        uses_labels,
        takes_targets=True,
        definition=definition_hash(factory, uses_labels, most_rows),
    )


def _transformer(factory: Any, latent: int, seed: int) -> Any:
    from sklearn.base import clone

    if hasattr(factory, "fit"):
        model = factory() if isinstance(factory, type) else clone(factory, safe=False)
        if hasattr(model, "n_components"):
            model.n_components = latent
    else:
        required = [p for p in inspect.signature(factory).parameters.values() if p.default is p.empty]
        model = factory(latent, seed) if len(required) == 2 else factory(latent)
    if hasattr(model, "get_params"):  # a pipeline's steps are among its parameters
        unset = [key for key, value in model.get_params().items() if value is None]
        model.set_params(**{key: seed for key in unset if key.split("__")[-1] == "random_state"})
    return model


def check_baseline(name: str, fold: Fold) -> None:
    """Refuse a baseline that is unknown, not installed, or in need of labels that the data lacks."""
    if name not in BASELINES:
        raise unknown("baseline", name, BASELINES)
    if not BASELINES[name].suits(fold):
        raise InputError(f"the {name} baseline needs class labels; train with --label, or leave it out")
    if extra := BASELINES[name].extra:
        import_extra(extra, extra)


def fit_baseline(name: str, fold: Fold, latent: int) -> Embedding:
    """Fit a baseline with codes of `latent` units, or as many as the training rows allow."""
    check_baseline(name, fold)
    baseline, rows, width = BASELINES[name], fold.train, fold.preprocessor.width
    positions = labelled_positions(rows) if baseline.uses_labels else np.arange(len(rows))
    positions = positions[sample(len(positions), min(baseline.most_rows, max(2, FIT_VALUES // width)))]
    x = rows.features(positions)
    latent = max(1, min(latent, width, len(x) - 1))
    if baseline.follows_latent and not np.ptp(x, axis=0).any():  # equal rows have no structure to fit
        return classical.majority(x, latent, fold.seed)
    if baseline.uses_labels:
        labels = np.asarray(rows.y)[positions]
        if rows.dataset.task == "classification":
            labels = np.unique(labels, return_inverse=True)[1]
            if not 0 < labels.max() < len(labels) - 1:
                raise InputError(f"the {name} baseline needs two classes, and two rows of one; leave it out")
        embedding = baseline.fit(x, labels, latent, fold.seed)
    else:
        embedding = baseline.fit(x, latent, fold.seed)
    return embedding if len(x) == len(rows) else replace(embedding, training_codes=None)


def score_baseline(
    name: str, fold: Fold, latent: int, metrics: str | Iterable[str] = DEFAULT
) -> dict[str, float]:
    """A baseline's metrics by column name, as `score_stack` gives a run's."""
    scores = score_stack(fit_baseline(name, fold, latent), fold, metrics)
    return {column: float(values[0]) for column, values in scores.items()}
