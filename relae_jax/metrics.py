"""The table of metrics. A record is all that evaluation, the choice of a run and the report know of one.

To add a metric to the package, add a record to `METRICS`. From your own file, call `register_metric`.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from relae_jax import settings
from relae_jax.data.options import DataOptions
from relae_jax.errors import InputError, unknown
from relae_jax.host.functions import definition_hash, may_read_argument

if TYPE_CHECKING:
    from relae_jax.evaluation.outputs import Run

Need = Literal["classes", "targets", "labels", "reconstruction", "distances", "posterior"]

PREFIXES = {"held_out": "", "validation": "val_"}
"""What a score's column starts with, by the rows that it was taken on."""
SUFFIX = "_score"
"""Ends a score's column where a setting of the study has taken the plain name."""
FIXED_COLUMNS = frozenset({*settings.RESERVED, "model", "seed"})
"""The columns of a results table that are the package's own."""
REPORT_COLUMNS = frozenset(
    {"method", "baseline", "chosen", "note", "runs", "diverged", "dropped", "unfinished"}
)
"""Those that the report's tables add."""


@dataclass(frozen=True)
class Metric:
    title: str
    meaning: str
    score: Callable[["Run"], float] | None = None
    """From what one run made of some rows. None for a user's metric that only a study folder describes."""
    higher_is_better: bool = False
    needs: tuple[Need, ...] = ()
    """There is no score where the data or the method lacks one of these."""
    uses_labels: bool = False
    """Whether a run that was chosen by this metric counts as having used labels."""
    default: bool = False
    style: Literal["percent", "fraction", "number"] = "number"
    """How it is written: 12.34, 0.123, or with three significant digits."""
    in_scaled_units: bool = False
    """If so, runs with different scalings cannot be compared by it."""
    definition: str | None = None
    """A hash of a user's function, so that its stored scores are dropped when it is edited."""


def error(run: "Run") -> float:
    return np.mean(run.predictions.argmax(axis=1) != run.labels)


def balanced_accuracy(run: "Run") -> float:
    """The mean recall of the classes present."""
    counts = np.bincount(run.labels)
    hits = np.bincount(run.labels, weights=run.predictions.argmax(axis=1) == run.labels)
    return float(np.mean(hits[counts > 0] / counts[counts > 0]))


def r2(run: "Run") -> float:
    """Averaged over the targets that vary."""
    from sklearn.metrics import r2_score

    varying = np.ptp(run.labels, axis=0) > 0
    return r2_score(run.labels[:, varying], run.predictions[:, varying]) if varying.any() else np.nan


def rmse(run: "Run") -> float:
    return np.sqrt(np.mean((run.labels - run.predictions) ** 2, axis=0)).mean()


def _between_rows_and_reconstructions(loss: str) -> Callable[["Run"], float]:
    def score(run: "Run") -> float:
        import jax

        from relae_jax import losses

        sample = run.pairwise_sample
        return jax.jit(getattr(losses, loss))(sample.x, sample.x_hat) if len(sample.x) > 1 else np.nan

    return score


_OF_CLASSES: dict[str, Any] = {"needs": ("classes",), "uses_labels": True}
_OF_TARGETS: dict[str, Any] = {"needs": ("targets",), "uses_labels": True}
_OF_CLASS_DISTANCES: dict[str, Any] = {"needs": ("classes", "distances"), "uses_labels": True}
_OF_RECONSTRUCTIONS: dict[str, Any] = {"needs": ("reconstruction",), "in_scaled_units": True}
_OF_NEIGHBOURS: dict[str, Any] = {"needs": ("distances",), "higher_is_better": True, "style": "fraction"}

METRICS = {
    "error": Metric(
        "error",
        "Share of rows that a linear probe on the codes gets wrong.",
        error,
        default=True,
        style="percent",
        **_OF_CLASSES,
    ),
    "balanced_accuracy": Metric(
        "balanced acc.",
        "The probe's recall, averaged over the classes.",
        balanced_accuracy,
        higher_is_better=True,
        default=True,
        style="percent",
        **_OF_CLASSES,
    ),
    "knn10_accuracy": Metric(
        "10-NN acc.",
        "Accuracy of a vote among the 10 nearest training codes, which are not standardized.",
        lambda run: run.vote_accuracy(voters=10, most_rows=2000),
        higher_is_better=True,
        default=True,
        style="percent",
        **_OF_CLASS_DISTANCES,
    ),
    "r2": Metric(
        "R²",
        "Share of the target's variance that a linear probe on the codes explains.",
        r2,
        higher_is_better=True,
        default=True,
        style="fraction",
        **_OF_TARGETS,
    ),
    "rmse": Metric(
        "RMSE",
        "That probe's root mean squared error, in the target's units.",
        rmse,
        default=True,
        **_OF_TARGETS,
    ),
    "mse": Metric(
        "MSE",
        "Squared reconstruction error for each feature, in scaled units.",
        lambda run: run.squared_error,
        default=True,
        **_OF_RECONSTRUCTIONS,
    ),
    "recall_at_10": Metric(
        "recall@10",
        "Share of a row's 10 nearest neighbours that its code keeps.",
        lambda run: run.neighbourhoods.recall(),
        default=True,
        **_OF_NEIGHBOURS,
    ),
    "auc": Metric(
        "AUC",
        "Area under the probe's ROC curve, each class against the rest; 0.5 is chance.",
        lambda run: run.area_under_roc(),
        higher_is_better=True,
        default=True,
        style="fraction",
        **_OF_CLASSES,
    ),
    "elbo": Metric(
        "ELBO",
        "A variational model's lower bound on the log-likelihood, in nats a row.",
        lambda run: run.elbo,
        higher_is_better=True,
        needs=("posterior",),
        default=True,
        in_scaled_units=True,
    ),
    "margin": Metric(
        "margin",
        "How much nearer a code is to its class's centre than to the next; -1 to 1.",
        lambda run: run.class_margin(most_rows=10_000),
        higher_is_better=True,
        style="fraction",
        **_OF_CLASS_DISTANCES,
    ),
    "knn_accuracy": Metric(
        "5-NN acc.",
        "Accuracy of a vote among the 5 nearest training codes.",
        lambda run: run.vote_accuracy(voters=5, most_rows=10_000, leading_test_rows=True),
        higher_is_better=True,
        style="percent",
        **_OF_CLASS_DISTANCES,
    ),
    "trustworthiness": Metric(
        "trustworthiness",
        "Whether neighbouring codes come from neighbouring rows.",
        lambda run: run.neighbourhoods.trustworthiness(),
        **_OF_NEIGHBOURS,
    ),
    "continuity": Metric(
        "continuity",
        "Whether neighbouring rows get neighbouring codes.",
        lambda run: run.neighbourhoods.continuity(),
        **_OF_NEIGHBOURS,
    ),
    "triplets": Metric(
        "triplets",
        "Share of random triples of rows whose order of distances the codes keep; 0.5 is chance.",
        lambda run: run.neighbourhoods.triplets(),
        **_OF_NEIGHBOURS,
    ),
    "gram_error": Metric(
        "Gram error",
        "Mean squared error of the reconstructions' dot products.",
        _between_rows_and_reconstructions("gram_loss"),
        **_OF_RECONSTRUCTIONS,
    ),
    "wasserstein": Metric(
        "W2²",
        "Squared Gaussian Wasserstein distance from rows to reconstructions.",
        _between_rows_and_reconstructions("gaussian_wasserstein"),
        **_OF_RECONSTRUCTIONS,
    ),
}
"""In the order of the tables' columns."""
BUILT_IN = tuple(METRICS)
DEFAULT = tuple(name for name, metric in METRICS.items() if metric.default)


def register_metric(
    name: str,
    function: Callable[[Any, Any, Any, Any], Any],
    higher_is_better: bool = False,
    *,
    uses_labels: bool | None = None,
) -> None:
    """Make `name` a metric, for `evaluate(metrics=...)`, `best`, `keep_best` and `halve_by`.

    Args:
        function: `(x, code, x_hat, y) -> number`, for one run or baseline. It gets NumPy arrays: the scaled
            held-out (or validation) rows (n, features), their codes (n, latent), their reconstructions
            (n, features), and their labels as the data gives them, or None if it has none.
        uses_labels: By default, whether `function` mentions its fourth argument. With labels it gets only
            the labelled rows. Without, it gets every row and `y` is None, so it cannot use them unnoticed.

    >>> import relae_jax
    >>> relae_jax.register_metric("spread", lambda x, code, x_hat, y: code.std(), higher_is_better=True)
    >>> study = relae_jax.Study(data="digits", model="bae", hidden=(), latent=2, epochs=1)
    >>> results = relae_jax.train(study, progress=False)
    >>> table = relae_jax.evaluate(results, metrics=["spread"], progress=False).table
    >>> table.loc[table["spread"] > 0, "model"].tolist()
    ['bae', 'raw', 'pca']
    """
    _check_name(name)
    if not callable(function):
        raise InputError(f"the metric {name} needs a function of (x, code, x_hat, y)")
    reconstructs = may_read_argument(function, 2)
    labelled = may_read_argument(function, 3) if uses_labels is None else uses_labels
    needs: dict[Need, bool] = {"reconstruction": reconstructs, "labels": bool(uses_labels)}

    def score(run: "Run") -> float:
        sample = run.large_sample(labelled)
        with run.users_code:
            try:
                value = function(sample.x, sample.code, sample.x_hat if reconstructs else None, sample.y)
            except (TypeError, ValueError, AttributeError, IndexError):
                if labelled and sample.y is None:  # it needs labels, and the data has none
                    return np.nan
                raise
        if value is None or np.size(value) != 1:
            found = "None" if value is None else f"the shape {np.shape(value)}"
            raise InputError(f"the metric {name} must return one number, not {found}")
        return np.asarray(value, float).item()

    METRICS[name] = Metric(
        name,
        f"Your own metric; {'higher' if higher_is_better else 'lower'} is better.",
        score,
        bool(higher_is_better),
        tuple(need for need, applies in needs.items() if applies),
        labelled,
        in_scaled_units=reconstructs or may_read_argument(function, 0),
        definition=definition_hash(function, labelled),
    )


def _check_name(name: str) -> None:
    if not isinstance(name, str) or not name.replace("-", "_").isidentifier():
        raise InputError(f"a metric's name must be a word, with underscores or dashes; {name!r} is not")
    suffixed = [(name, known) for known in METRICS] + [(known, name) for known in METRICS]
    if name.startswith("val_") or any(long in (short + SUFFIX, short + "_sd") for long, short in suffixed):
        raise InputError(f"{name} would clash with another metric's columns; give it another name")
    taken = {
        "a built-in metric": {*BUILT_IN, *(METRICS[known].title for known in BUILT_IN), "all"},
        "a column of the results": FIXED_COLUMNS | REPORT_COLUMNS,
        "a setting": {*settings.BUILT_IN, *(field.name for field in fields(DataOptions))},
    }
    for kind, names in taken.items():
        if name in names:
            raise InputError(f"{name} is already {kind}; give the metric another name")


def find(name: str, stored: Mapping[str, Metric] | None = None) -> Metric:
    """The metric of this name or val_ column: a registered one, or else one that a folder has `stored`."""
    known = {**(stored or {}), **METRICS}
    if name.removeprefix("val_") not in known:
        raise unknown("metric", name.removeprefix("val_"), known)
    return known[name.removeprefix("val_")]


def uses_labels(name: Any) -> bool:
    """Whether a `keep_best` or `halve_by` of this value uses labels. A metric that is not registered may."""
    return isinstance(name, str) and (name not in METRICS or METRICS[name].uses_labels)


def label_needs_met(task: str | None) -> set[Need]:
    """The needs that labels for "classification" or "regression" meet."""
    met: dict[str | None, set[Need]] = {
        "classification": {"labels", "classes"},
        "regression": {"labels", "targets"},
    }
    return met.get(task, set())


def check_suits(name: str, task: str | None, data: str) -> None:
    """Refuse to choose runs by a metric that is unknown, or needs labels that `data` lacks."""
    if name not in METRICS:
        raise unknown("metric", name, METRICS)
    if {"labels", "classes", "targets"}.intersection(METRICS[name].needs) - label_needs_met(task):
        raise InputError(f"{data} has no labels from which to compute {name}")


def as_names(names: str | Iterable[str]) -> list[str]:
    """One name, or several, as a new list."""
    return [names] if isinstance(names, str) else list(names)


def choose(kind: str, names: str | Iterable[str], choices: Iterable[str]) -> tuple[str, ...]:
    """The named choices in their own order, with "all" standing for every one. Unknown names are refused."""
    names, choices = as_names(names), tuple(choices)
    for name in names:
        if name != "all" and name not in choices:
            raise unknown(kind, name, (*choices, "all"))
    return tuple(choice for choice in choices if choice in names or "all" in names)
