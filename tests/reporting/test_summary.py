import subprocess
import sys

import numpy as np
import pytest

from relae_jax import InputError
from relae_jax.reporting import model_table, score_table, summary_text


def classes(error, **others):
    return {"error": error, "balanced_accuracy": 1 - error, **others}


def words(results):
    return " ".join(summary_text(results).split())


def test_the_pick_follows_validation_rows_though_held_out_rows_disagree(made_up):
    results = made_up(lambda r: classes(0.1 + 0.2 * r.alpha, val_error=0.5 - r.alpha / 4), alpha=[0.0, 1.0])
    assert "rae with alpha 1. That gives a held-out error of 30.00%" in words(results)
    rae = model_table(results).set_index("model").loc["rae"]
    assert (rae["chosen"], rae["error"], rae["uses_labels"]) == ("alpha 1", pytest.approx(0.3), True)


def test_without_validation_rows_nothing_is_chosen(made_up):
    results = made_up(lambda r: classes(0.1 + 0.2 * r.alpha), alpha=[0.0, 1.0])
    assert "from 10.00% to 30.00%" in words(results)
    assert "None is called the best" in words(results)
    with pytest.raises(InputError, match="--validation"):
        model_table(results)


@pytest.mark.parametrize(
    ("gap", "folds", "verdict"),
    [(-0.1, 5, "better than PCA"), (0.1, 5, "worse than PCA"), (0, 5, "no clear"), (-0.1, 1, "one split")],
)
def test_the_verdict_against_pca(made_up, gap, folds, verdict):
    assert verdict in words(
        made_up(lambda r: classes(0.3 + (r.model == "rae") * (gap + r.fold / 1e3)), folds)
    )


@pytest.mark.parametrize(("rate", "warned"), [(0.934, True), (0.52, False)])
def test_an_imbalanced_set_is_named(made_up, rate, warned):
    text = words(made_up(lambda r: {"error": 1 - rate, "balanced_accuracy": 0.5}))
    assert (f"the commonest holds {rate:.1%}" in text) == warned


def test_a_model_that_ignores_an_axis_has_one_row(made_up):
    results = made_up(lambda r: {"mse": 1.0 + r.fold}, model=("bae", "rae", "m-ae"), alpha=[0.0, 0.5])
    table = score_table(results).set_index("model")
    assert table.loc["bae", ["runs", "mse", "mse_sd"]].tolist() == [3, 2, 1]
    assert table.loc["rae", "alpha"].tolist() == [0, 0.5]
    assert "m-ae‡" in summary_text(results)
    assert "rae‡" not in summary_text(results)


@pytest.mark.parametrize("data", [("d",), tuple(f"a_long_name_{number}" for number in range(10))])
def test_large_studies_fit_a_terminal(made_up, data):
    names = ("auc", "mse", "recall_at_10", "margin", "knn_accuracy", "trustworthiness", "wasserstein")
    results = made_up(
        lambda r: classes(r.alpha / 3 + r.fold / 50, **dict.fromkeys(names, 0.5)),
        data=data,
        model=("bae", "rae"),
        alpha=np.linspace(0, 1, 51),
    )
    lines = summary_text(results).splitlines()
    assert max(map(len, lines)) <= 100
    assert len(lines) <= (30 if len(data) == 1 else 45)
    assert any(line.startswith("majority") for line in lines)


def test_names_cannot_drive_the_terminal(made_up):
    assert "\x1b" not in summary_text(made_up(lambda r: {"mse": 1.0}, data=("\x1b[2J", "b")))


def test_the_summary_loads_no_matplotlib():
    code = "import sys, relae_jax.reporting.summary; assert 'matplotlib' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_settings_that_change_the_rows_are_not_rivals(made_up):
    results = made_up(lambda r: classes(0.1 + r.validation, val_error=0.2), validation=[0.1, 0.2])
    assert "none is chosen" in words(results)


def test_several_data_sets_show_balanced_accuracy_where_it_matters(made_up):
    rates = {"even": 0.5, "skewed": 0.95}
    results = made_up(lambda r: {"error": 1 - rates[r.data], "balanced_accuracy": 0.5}, data=rates)
    assert "Mean balanced acc. %: method skewed rae 50.00" in words(results)


def test_a_study_that_is_not_yet_scored_says_so(made_up):
    assert "no scores yet" in words(made_up(lambda r: {"all_rows": False}))
