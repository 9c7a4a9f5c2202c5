"""The names of the metrics, and what each one needs. Importing this loads no numerical library."""

from collections.abc import Iterable

from relae_jax.errors import unknown

DEFAULT = ("mse", "error", "balanced_accuracy", "auc", "r2", "rmse", "recall_at_10")
ALL = (*DEFAULT, "margin", "knn_accuracy", "trustworthiness", "continuity", "gram_error", "wasserstein")

HIGHER_IS_BETTER = frozenset(
    {
        "balanced_accuracy",
        "auc",
        "r2",
        "recall_at_10",
        "margin",
        "knn_accuracy",
        "trustworthiness",
        "continuity",
    }
)

CLASS_PROBE = frozenset({"error", "balanced_accuracy", "auc"})
CLASS_GEOMETRY = frozenset({"margin", "knn_accuracy"})
REGRESSION = frozenset({"r2", "rmse"})
NEIGHBOURHOOD = frozenset({"recall_at_10", "trustworthiness", "continuity"})
RELATIONAL = frozenset({"gram_error", "wasserstein"})
USES_LABELS = CLASS_PROBE | CLASS_GEOMETRY | REGRESSION

PREFIXES = {"held_out": "", "validation": "val_"}
COLUMNS = tuple(prefix + name for prefix in PREFIXES.values() for name in ALL)


def choose(kind: str, names: str | Iterable[str], choices: Iterable[str]) -> tuple[str, ...]:
    """The named choices in their own order, with "all" standing for every one. Unknown names are refused."""
    names, choices = [names] if isinstance(names, str) else list(names), tuple(choices)
    for name in names:
        if name != "all" and name not in choices:
            raise unknown(kind, name, (*choices, "all"))
    return tuple(choice for choice in choices if choice in names or "all" in names)


def metrics_for(task: str | None) -> frozenset[str]:
    """The metrics that have a meaning for "classification", "regression" or no labels."""
    labelled = {"classification": CLASS_PROBE | CLASS_GEOMETRY, "regression": REGRESSION}
    return frozenset(ALL) - USES_LABELS | labelled.get(task or "", frozenset())
