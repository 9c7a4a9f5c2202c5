import copy
from dataclasses import replace

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from relae_jax import InputError, reporting
from relae_jax.evaluation.statistics import Ranking


def lines(ax):
    return {line.get_label(): line for line in ax.lines}


def test_a_sweep_draws_means_bands_and_reference_lines(made_up):
    results = made_up(
        lambda r: {"mse": 2 + (r.model == "rae") * r.alpha + r.fold}, model=("bae", "rae"), alpha=[0.0, 1.0]
    )
    mine, before = Figure().add_subplot(), dict(matplotlib.rcParams.copy().find_all("^(?!backend$)"))
    assert reporting.plot_sweep(results, ax=mine) is mine
    assert lines(mine)["rae"].get_xydata().tolist() == [[0, 3], [1, 4]]
    assert list(lines(mine)["bae"].get_ydata()) == list(lines(mine)["pca"].get_ydata()) == [3, 3]
    band = mine.collections[0].get_paths()[0].vertices[:, 1]
    assert (band.min(), band.max()) == (2, 5)
    assert dict(matplotlib.rcParams.find_all("^(?!backend$)")) == before


@pytest.mark.parametrize(
    ("values", "scale"),
    [
        (np.linspace(0, 1, 51), "linear"),
        ([1e-4, 1e-3, 1e-2], "log"),
        ([2, 4, 8, 16], "log"),
        ([0, 0.1, 1, 10], "symlog"),
        (["relu", "tanh"], "linear"),
        ([1e-3, 1e-2, 1e30], "linear"),
        ([False, True], "linear"),
        ([None, 0.5], "linear"),
    ],
)
def test_the_axis_suits_its_values(made_up, values, scale):
    ax = reporting.plot_sweep(made_up(lambda r: {"mse": 1.0}, folds=1, setting=values))
    assert ax.get_xscale() == scale
    assert len(lines(ax)["rae"].get_xdata()) == len(values)


def test_other_axes_get_lines_or_are_averaged_or_pinned(made_up):
    def study(count):
        return made_up(lambda r: {"mse": 1.0 + r.noise}, folds=1, alpha=[0.0, 1.0], noise=range(count))

    assert list(lines(reporting.plot_sweep(study(2), axis="alpha"))["noise 1"].get_ydata()) == [2, 2]
    ax = reporting.plot_sweep(study(11), axis="alpha")
    assert (ax.get_xlabel(), list(lines(ax)["rae"].get_ydata())) == ("alpha\n(mean over noise)", [6, 6])
    ax = reporting.plot_sweep(study(11), axis="alpha", where={"noise": 3})
    assert list(lines(ax)["rae"].get_ydata()) == [4, 4]


def test_a_heat_map_puts_each_score_in_its_cell(made_up):
    results = made_up(lambda r: {"mse": 1 + r.alpha + r.noise or np.nan}, alpha=[2, -1, 1], noise=[10, 0])
    ax = reporting.plot_heat_map(results, x="alpha", y="noise")
    assert ax.collections[0].get_array().tolist() == [[None, 2, 3], [10, 12, 13]]
    assert [label.get_text() for label in ax.get_xticklabels()] == ["-1", "1", "2"]


def test_bars_join_the_ranks_within_the_critical_difference():
    ranking = Ranking(pd.Series([1, 2, 2.5, 3.4, 4.9], list("abcde")), 0.01, 1.45, 0.05, 10)
    bars = [line for line in reporting.plot_critical_difference(ranking).lines if line.get_linewidth() > 2]
    assert [list(bar.get_xdata()) for bar in bars] == [[1, 2], [2, 3.4]]


def test_a_study_is_ranked_without_the_majority(made_up):
    errors = {"rae": 0.1, "pca": 0.2, "raw": 0.3, "majority": 0.9}
    ax = reporting.plot_critical_difference(made_up(lambda r: {"error": errors[r.model]}, data="xyz"))
    assert [text.get_text().strip() for text in ax.texts] == ["rae (1.00)", "pca (2.00)", "raw (3.00)"]


def test_roc_areas_are_the_tables(trained):
    curve = reporting.plot_roc(trained, [0]).lines[0]
    assert np.trapezoid(curve.get_ydata(), curve.get_xdata()) == pytest.approx(
        trained.table["auc"][0], abs=1e-3
    )


def test_learning_curves_are_the_stored_ones(trained):
    curve = reporting.plot_learning_curves(trained, "gram", [4]).lines[0]
    assert list(curve.get_ydata()) == trained.curves.query("run == 4 and term == 'gram'")["value"].tolist()


def test_a_tables_reconstruction_is_scored_by_column(trained):
    rows = trained.fold(0).held_out
    x, rebuilt = rows.features(), trained.model(0).reconstruct(rows.dataset.x[rows.indices])
    kept = 1 - np.mean((rows.preprocessor.transform(rebuilt) - x) ** 2, axis=0) / x.var(axis=0)
    drawn = reporting.plot_reconstructions(trained, [0]).lines[0].get_xdata()
    np.testing.assert_allclose(drawn, np.sort(kept)[::-1], atol=1e-3)


@pytest.mark.parametrize("offset", [0.3, 30])
def test_a_column_that_is_worse_than_its_mean_is_drawn_below_zero(trained, offset, monkeypatch):
    def rebuilt(results, run, rows, positions):
        return rows.features(positions) + offset * (np.arange(13) == 0)

    monkeypatch.setattr("relae_jax.reporting.reconstructions._reconstruct", rebuilt)
    ax = reporting.plot_reconstructions(trained, [0])
    worst = 1 - offset**2 / trained.fold(0).held_out.features()[:, 0].var()
    assert ax.get_xlim()[0] < min(ax.lines[0].get_xdata()) == pytest.approx(worst, rel=1e-3)
    assert worst < 0


def test_a_validation_curve_stands_beside_the_training_curve(trained):
    results = copy.copy(trained)
    results.curves = trained.curves.assign(val_value=2 * trained.curves["value"])
    training, validation, _ = reporting.plot_learning_curves(results, "gram", [4]).lines
    assert list(validation.get_ydata()) == list(2 * training.get_ydata())
    assert validation.get_color() == training.get_color()
    results.curves = trained.curves.assign(val_value=np.nan)
    assert len(reporting.plot_learning_curves(results, "gram", [4]).lines) == 1


def test_projections_leave_out_unlabelled_rows(trained):
    fold, results = trained.fold(0), copy.copy(trained)
    dataset = fold.train.dataset
    unlabelled = np.arange(len(dataset)) % 2 == 0
    partly = replace(dataset, y=np.where(unlabelled, "", dataset.y), unlabelled=unlabelled)
    held_out = replace(fold.held_out, dataset=partly)
    results.fold = lambda run: replace(fold, train=replace(fold.train, dataset=partly), held_out=held_out)
    ax = reporting.plot_projections(results, [0], baselines=[])
    assert len(ax.child_axes[0].collections[0].get_offsets()) == held_out.labelled.sum()
    assert len(ax.get_legend().get_texts()) == 3


@pytest.mark.parametrize(
    "name", ["margin", "mse", "error_sd", "MSE", "method", "score", "place", "runs", "note"]
)
def test_a_setting_may_have_any_name(made_up, name):
    column = {"margin": "margin_score"}.get(name, "margin"), {"mse": "mse_score"}.get(name, "mse")
    scores = {"error": 0.1, "balanced_accuracy": 0.9, "val_error": 0.2, column[0]: 0.25}
    results = made_up(lambda r: scores | {column[1]: 1 + getattr(r, name)}, **{name: [5.0, 7.0]})
    line = lines(reporting.plot_sweep(results, "mse", name))["rae"]
    assert line.get_xydata().tolist() == [[5, 6], [7, 8]]
    assert reporting.score_table(results).loc[:1, ["mse", "margin"]].to_numpy().tolist() == [
        [6, 0.25],
        [8, 0.25],
    ]
    assert reporting.model_table(results)["chosen"][0].endswith(" 5")
    assert name in reporting.summary_text(results)


def test_projections_have_a_panel_for_each_method_and_draw_any_label(trained):
    ax = reporting.plot_projections(trained, [0], baselines=["lda"])
    assert [panel.get_title() for panel in ax.child_axes][1:] == ["lda†"]
    assert len(ax.child_axes[0].collections[0].get_offsets()) == len(trained.fold(0).held_out)
    assert len(ax.get_legend().get_texts()) == 3
    assert ax._repr_png_().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("plot", "arguments", "message"),
    [
        ("plot_sweep", {"metric": "eror"}, "did you mean 'error'"),
        ("plot_sweep", {"axis": "alpa"}, "did you mean 'alpha'"),
        ("plot_heat_map", {"data": "other"}, "unknown data set"),
        ("plot_learning_curves", {"term": "kl"}, "unknown term"),
        ("plot_reconstructions", {"runs": [99]}, "unknown run"),
        ("plot_projections", {"runs": [2]}, "diverged"),
        ("plot_critical_difference", {}, "2 data sets"),
    ],
)
def test_mistakes_are_named(trained, plot, arguments, message):
    with pytest.raises(InputError, match=message):
        getattr(reporting, plot)(trained, **arguments)


@pytest.mark.parametrize("plot", ["plot_sweep", "plot_heat_map", "plot_models"])
def test_a_model_with_no_score_at_all_still_draws(made_up, plot):
    results = made_up(lambda r: {"mse": np.nan if r.model == "rae" else 1.0}, alpha=[0.0, 1.0], noise=[0, 1])
    assert getattr(reporting, plot)(results)._repr_png_().startswith(b"\x89PNG")
