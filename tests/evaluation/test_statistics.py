import numpy as np
import pandas as pd
import pytest
from scipy import stats

from relae_jax import InputError
from relae_jax.evaluation import statistics


def folds_table(scores, folds, data="d"):
    """`scores` maps each model to its errors, fold by fold and then seed by seed."""
    return pd.DataFrame(
        {
            "data": data,
            "model": model,
            "seed": i // folds,
            "fold": i % folds,
            "status": "done",
            "error": error,
        }
        for model, errors in scores.items()
        for i, error in enumerate(errors)
    )


def data_sets_table(scores):
    """A row of `scores` for each data set, and a column for each of the models a, b, c, ..."""
    return pd.concat(
        folds_table({model: [error] for model, error in zip("abcdef", row, strict=False)}, 1, f"d{number}")
        for number, row in enumerate(scores)
    )


def test_corrected_t_against_a_worked_example():
    # Mean 3 and variance 2.5, so the squared standard error is 2.5 (1/5 + 1/4); t(4) at 97.5% is 2.7764.
    gap = statistics.corrected_t([1, 2, 3, 4, 5], 1 / 4)
    assert gap[:3] == pytest.approx((3, 3 - 2.7764 * 1.125**0.5, 3 + 2.7764 * 1.125**0.5), abs=1e-3)
    assert gap.p_value == pytest.approx(0.04742, abs=1e-4)


def test_with_no_overlap_it_is_the_plain_t_test():
    values = np.random.default_rng(0).normal(0.3, 1, 12)
    gap, plain = statistics.corrected_t(values, 0, 0.9), stats.ttest_1samp(values, 0)
    assert (gap.low, gap.high, gap.p_value) == pytest.approx((*plain.confidence_interval(0.9), plain.pvalue))


@pytest.mark.parametrize(("folds", "ratio"), [(1, 1 / 4), (2, 1), (10, 1 / 9)])
def test_rows_are_paired_by_seed_and_fold_with_the_splits_ratio(folds, ratio):
    a, b = np.random.default_rng(1).random((2, 20))
    table = folds_table({"a": a, "b": b}, folds).sample(frac=1, random_state=0)
    assert statistics.paired_difference(table, "error", "a", "b") == pytest.approx(
        statistics.corrected_t(a - b, ratio)
    )


@pytest.mark.parametrize(
    ("a", "b", "pairs"),
    [([0.3], [0.1], 1), ([0.3, np.nan], [0.1, 0.5], 1), ([0.3, 0.4, 0.7], [0.1, 0.2, 0.5], 3)],
    ids=["one pair", "one left after a diverged run", "no spread"],
)
def test_no_interval_where_there_is_no_spread_to_measure(a, b, pairs):
    gap = statistics.paired_difference(folds_table({"a": a, "b": b}, len(a)), "error", "a", "b")
    assert (gap.mean, gap.pairs) == (pytest.approx(0.2), pairs)
    assert np.isnan([gap.low, gap.high, gap.p_value]).all()


def test_selections_must_single_out_a_setting():
    parts = []
    for alpha, errors in {0.0: [0.2, 0.3], 0.1 * 3: [0.1, 0.1]}.items():
        parts.append(folds_table({"rae": errors, "bae": [0.2, 0.3]}, 2))
        parts[-1]["alpha"] = alpha
    table = pd.concat(parts, ignore_index=True)
    gap = statistics.paired_difference(table, "error", {"model": "rae", "alpha": 0.3}, "bae")
    assert (gap.mean, gap.pairs) == (pytest.approx(-0.15), 2)  # bae's repeated rows count once
    with pytest.raises(InputError, match="select by alpha"):
        statistics.paired_difference(table, "error", "rae", "bae")
    with pytest.raises(InputError, match="did you mean 'bae'"):
        statistics.paired_difference(table, "error", "baee", "bae")
    with pytest.raises(InputError, match="several data sets"):
        statistics.paired_difference(data_sets_table([[1, 2], [3, 4]]), "error", "a", "b")


def test_the_ratio_is_that_of_the_selected_folds_where_they_were_swept():
    a, b = np.random.default_rng(2).random((2, 10))
    table = pd.concat([folds_table({"a": a[:k], "b": b[:k]}, k).assign(folds=k) for k in (2, 10)])
    table = pd.concat([table, folds_table({"a": a[:4], "b": b[:4]}, 1)])

    def gap(rows, folds):
        return statistics.paired_difference(rows, "error", {"model": "a", "folds": folds}, "b")

    assert gap(table, 2) == pytest.approx(statistics.corrected_t(a[:2] - b[:2], 1))
    assert gap(table, None) == pytest.approx(statistics.corrected_t(a[:4] - b[:4], 1 / 4))
    assert gap(table[table["fold"] < 3], 10) == pytest.approx(statistics.corrected_t(a[:3] - b[:3], 1 / 9))
    assert gap(table.assign(time="day"), 10) == pytest.approx(statistics.corrected_t(a - b, 2 / 11))
    for test in (statistics.paired_difference, statistics.wilcoxon):
        with pytest.raises(InputError, match="select one with folds"):
            test(table, "error", "a", "b")
        with pytest.raises(InputError, match="cannot be paired"):
            test(table, "error", {"model": "a", "folds": 2}, {"model": "b", "folds": 10})


def test_wilcoxon_counts_data_sets():
    table = data_sets_table([[0.1, 0.1 + gain, 0.1] for gain in (0.01, 0.02, 0.03, 0.04, 0.05, 0.06)])
    result = statistics.wilcoxon(table, "error", "a", "b")
    assert (result.mean, result.p_value, result.pairs) == pytest.approx((-0.035, 2 / 2**6, 6))
    assert statistics.wilcoxon(table, "error", "a", "c").p_value == 1


def test_friedman_and_nemenyi():
    table = data_sets_table(np.arange(4) + np.random.default_rng(0).random((14, 4)))
    ranking = statistics.friedman(table, "error")
    assert ranking.ranks.to_dict() == {"a": 1, "b": 2, "c": 3, "d": 4}
    assert ranking.p_value == pytest.approx(stats.chi2.sf(14 * 3, 3))  # N (k − 1) where all sets agree
    assert ranking.critical_difference == pytest.approx(2.569 * (4 * 5 / (6 * 14)) ** 0.5, abs=1e-3)

    apart = ranking._replace(ranks=pd.Series([1, 1 + ranking.critical_difference, 3, 4], list("abcd")))
    assert statistics.nemenyi(apart).loc["a", ["a", "b"]].tolist() == pytest.approx([1, 0.05])
    assert statistics.friedman(table.rename(columns={"error": "auc"}), "auc").ranks.index[0] == "d"


def test_friedman_with_ties_gaps_and_too_few_methods():
    ranking = statistics.friedman(data_sets_table([[1, 1, 1, 0], [2, 2, 2, np.nan]]), "error")
    assert (ranking.ranks.to_dict(), ranking.p_value) == ({"a": 2, "b": 2, "c": 2}, 1)
    with pytest.raises(InputError, match="needs 3 methods"):
        statistics.friedman(data_sets_table([[1, 2], [3, 4]]), "error")
