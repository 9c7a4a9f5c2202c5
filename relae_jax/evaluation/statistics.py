"""Whether a difference in a results table is more than noise: within a data set, and across data sets."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from relae_jax.data.folds import HELD_OUT_SHARE
from relae_jax.errors import InputError, unknown
from relae_jax.metrics import SUFFIX
from relae_jax.results.selection import (
    REPEAT,
    differing_settings,
    matching,
    metric_names,
    metric_of,
    score_column,
)

Selection = str | Mapping[str, Any]
"""A model's or baseline's name, or column values such as {"model": "rae", "alpha": 0.3}."""


class Difference(NamedTuple):
    """The mean of a − b. The interval and the two-sided p-value are NaN with fewer than two pairs."""

    mean: float
    low: float
    high: float
    p_value: float
    pairs: int


class Ranking(NamedTuple):
    ranks: pd.Series
    """Each method's mean rank, sorted; 1 is the best."""
    p_value: float
    """Friedman's test of whether any methods differ."""
    critical_difference: float
    """Nemenyi's: mean ranks that are further apart than this differ at `level`."""
    level: float
    data_sets: int


def select(table: pd.DataFrame, selection: Selection) -> pd.DataFrame:
    """The rows that have these values, which must be some."""
    return matching(table, {"model": selection} if isinstance(selection, str) else selection)


def corrected_t(differences: Any, held_out_ratio: float, confidence: float = 0.95) -> Difference:
    """Nadeau and Bengio's corrected resampled t-test, on one difference for each of n splits.

    Training sets overlap, so the variance of the mean is s² (1/n + held-out rows / training rows), where
    independent splits would give s²/n. Differences that are not finite are left out.
    """
    from scipy.special import stdtr, stdtrit  # Student's distribution, without a second to import scipy.stats

    values = np.asarray(differences, float)
    values = values[np.isfinite(values)]
    n = len(values)
    if n < 2:
        return Difference(float(values[0]) if n else np.nan, np.nan, np.nan, np.nan, n)
    mean, error = float(values.mean()), float(np.sqrt(values.var(ddof=1) * (1 / n + held_out_ratio)))
    if np.ptp(values) <= 1e-9 * abs(mean):  # equal differences, as tiny folds can give, show no spread
        return Difference(mean, np.nan, np.nan, np.nan, n)
    reach = error * float(stdtrit(n - 1, (1 + confidence) / 2))
    return Difference(mean, mean - reach, mean + reach, float(2 * stdtr(n - 1, -abs(mean) / error)), n)


def paired_difference(
    table: pd.DataFrame, metric: str, a: Selection, b: Selection, *, confidence: float = 0.95
) -> Difference:
    """`metric` of a minus that of b on one data set, paired by seed and fold, with `corrected_t`.

    K folds give a held-out ratio of 1 / (K − 1), and a held-out fifth 1/4. Seeds on the data's own test
    split get 1/4 too; they all score the same rows, so that interval covers the randomness of training
    and not the luck of the test rows. A pair in which either run has no score is left out.
    A pair has the same number of folds, and in a comparison the same `split_hash`.
    """
    sides = select(table, a), select(table, b)
    names = pd.concat(sides)["data"].unique()
    if len(names) > 1:
        raise InputError("these rows span several data sets; select one with data=..., or use wilcoxon")
    sides = _on_common_folds(*sides)
    return corrected_t(_differences(*sides, metric), _held_out_ratio(pd.concat(sides)), confidence)


def score_matrix(table: pd.DataFrame, metric: str, by: str = "model") -> pd.DataFrame:
    """Mean scores: a row for each data set, and a column for each value of `by`.

    Each cell must stand for one setting, so choose first: `results.best(metric, by="model")`.
    """
    table = table[_column(table, by).notna()]
    means = _one_score_each(table, metric, ["data", by, *REPEAT]).groupby(["data", by]).mean()
    return means.unstack().reindex(index=table["data"].unique(), columns=table[by].unique())


def wilcoxon(table: pd.DataFrame, metric: str, a: Selection, b: Selection) -> Difference:
    """Wilcoxon's signed-rank test on each data set's mean of a − b. It gives no interval."""
    from scipy import stats

    paired = _differences(*_on_common_folds(select(table, a), select(table, b)), metric)
    # Rounding keeps equal scores tied, whatever the order in which they were summed.
    differences = paired.groupby("data").mean().dropna().round(12)
    p_value = np.nan
    if len(differences) > 1:
        p_value = float(stats.wilcoxon(differences).pvalue) if differences.any() else 1.0
    return Difference(float(differences.mean()), np.nan, np.nan, p_value, len(differences))


def friedman(table: pd.DataFrame, metric: str, by: str = "model", *, level: float = 0.05) -> Ranking:
    """Rank the values of `by` on each data set. Those that lack a score on some data set are left out.

    For k methods and N data sets the critical difference is q √(k (k + 1) / 12 N), where q is the
    studentized range's upper `level` quantile.
    """
    from scipy import stats

    scores = score_matrix(table, metric, by).dropna(how="all").dropna(axis=1).round(12)
    data_sets, methods = scores.shape
    if data_sets < 2 or methods < 3:
        raise InputError(
            f"ranking needs 3 methods with {metric} on 2 data sets; there are {methods} on {data_sets}"
        )
    plain = metric.removeprefix("val_")
    is_metric = not {plain, plain.removesuffix(SUFFIX)}.isdisjoint(metric_names(table))
    ranks = scores.rank(axis=1, ascending=not (is_metric and metric_of(table, metric).higher_is_better))
    all_tied = (ranks.nunique(axis=1) == 1).all()
    p_value = 1.0 if all_tied else float(stats.friedmanchisquare(*scores.to_numpy().T).pvalue)
    critical = stats.studentized_range.isf(level, methods, np.inf) * _rank_error(methods, data_sets)
    return Ranking(ranks.mean().sort_values(kind="stable"), p_value, float(critical), level, data_sets)


def nemenyi(ranking: Ranking) -> pd.DataFrame:
    """The p-value of each pair of methods, which allows for all pairs being compared."""
    from scipy import stats

    ranks, names = ranking.ranks.to_numpy(), ranking.ranks.index
    ranges = np.abs(ranks[:, None] - ranks) / _rank_error(len(ranks), ranking.data_sets)
    return pd.DataFrame(stats.studentized_range.sf(ranges, len(ranks), np.inf), names, names)


def _rank_error(methods: int, data_sets: int) -> float:
    return float(np.sqrt(methods * (methods + 1) / (12 * data_sets)))


def _column(table: pd.DataFrame, name: str) -> pd.Series:
    if name not in table:
        raise unknown("column", name, table.columns)
    return table[name]


def _on_common_folds(first: pd.DataFrame, second: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The rows of each side whose data is cut as the other side's is. That must be one way for each set."""
    cuts = [pd.MultiIndex.from_arrays([side["data"], _fold_counts(side)]) for side in (first, second)]
    common = cuts[0].intersection(cuts[1])
    if common.get_level_values(0).has_duplicates:
        raise InputError("these rows have several numbers of folds; select one with folds=...")
    if common.empty and set(first["data"]) & set(second["data"]):
        raise InputError("these runs have different numbers of folds, so their scores cannot be paired")
    return first[cuts[0].isin(common)], second[cuts[1].isin(common)]


def _fold_counts(rows: pd.DataFrame) -> pd.Series:
    """The folds that each row's data was cut into; 1 for a single split, or where the table does not say."""
    counts = rows.get("folds", pd.Series(1, rows.index)).astype(float).fillna(1)
    return counts.mask(rows.get("all_rows", pd.Series(False, rows.index)).eq(True), 1).astype(int)


def _held_out_ratio(rows: pd.DataFrame) -> float:
    """Held-out rows over training rows. It follows the split, however many of its folds are in `rows`."""
    folds = int(_fold_counts(rows).iloc[0] if "folds" in rows else rows["fold"].max() + 1)
    if folds == 1:
        return HELD_OUT_SHARE / (1 - HELD_OUT_SHARE)
    if "time" in rows and rows["time"].notna().any():  # fold i trains on i + 1 periods, and holds out one
        return max(1 / (folds - 1), 2 / (folds + 1))
    return 1 / (folds - 1)


def _differences(first: pd.DataFrame, second: pd.DataFrame, metric: str) -> pd.Series:
    keys = ["data", *REPEAT, *first.columns.intersection(["split_hash"])]
    return _one_score_each(first, metric, keys) - _one_score_each(second, metric, keys)


def _one_score_each(rows: pd.DataFrame, metric: str, keys: list[str]) -> pd.Series:
    """The score at each value of `keys`. Rows may repeat it, as those of a model that ignores an axis do."""
    scores = _column(rows, score_column(rows, metric)).astype(float).groupby([rows[key] for key in keys])
    if (scores.nunique(dropna=False) > 1).any():
        differing = ", ".join(differing_settings(rows, keys)) or "their settings"
        raise InputError(f"several runs share a seed and fold; select by {differing}, or use results.best")
    return scores.first()
