"""Whole studies: what is scored, what is kept, and what is never shown again."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris
from sklearn.decomposition import PCA

import relae_jax
from relae_jax import InputError, Study, cli, register_baseline, register_metric, reporting
from relae_jax.evaluation import statistics, study
from relae_jax.evaluation.baselines import BASELINES
from relae_jax.evaluation.scoring import score_stack
from relae_jax.metrics import METRICS
from relae_jax.storage.scores import ScoreSheet, read_scores

IRIS = Study(
    data="iris",
    model="rae",
    hidden=(),
    latent=2,
    epochs=2,
    folds=2,
    validation=0.25,
    sweep={"alpha": [0, 0.5]},
)


def train(study, out=None):
    return relae_jax.train(study, out, progress=False)


def evaluate(what, **options):
    return relae_jax.evaluate(what, **{"report": False, "progress": False} | options)


@pytest.fixture(scope="module", autouse=True)
def _iris_from_scikit_learn(tmp_path_factory):
    folder, iris = tmp_path_factory.mktemp("data"), load_iris(as_frame=True)
    (folder / "uci/iris").mkdir(parents=True)
    table = iris.data.assign(species=iris.target_names[iris.target])
    table.to_csv(folder / "uci/iris/iris.data", header=False, index=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RELAE_DATA_DIR", str(folder))
        yield


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return evaluate(train(IRIS, tmp_path_factory.mktemp("scored") / "a"), baselines="lda", metrics="margin")


@pytest.fixture
def folder(original, tmp_path):
    return Path(shutil.copytree(original.folder, tmp_path / "a"))


@pytest.fixture
def work(monkeypatch):
    """Each (method, metric) that is scored from now on, once for each row."""
    done = []

    def spying(function, describe):
        def spy(*arguments):
            for job in function(*arguments):
                done.extend(
                    (describe(row), name) for rows in job.rows for row in rows for name in job.metrics
                )
                yield job

        return spy

    monkeypatch.setattr(study, "_run_jobs", spying(study._run_jobs, lambda row: row.run))
    monkeypatch.setattr(study, "_baseline_jobs", spying(study._baseline_jobs, lambda row: row.baseline))
    return done


@pytest.fixture
def no_figures(monkeypatch):
    monkeypatch.setattr("relae_jax.reporting.report.RUN_FIGURES", 0)
    monkeypatch.setattr("relae_jax.reporting.report.SCORE_FIGURES", 0)


def test_runs_and_baselines(original):
    table = original.table
    assert table["model"].tolist() == ["rae"] * 4 + np.repeat(["majority", "raw", "pca", "lda"], 2).tolist()
    assert table["run"].isna().tolist() == [False] * 4 + [True] * 8
    assert table["uses_labels"].tolist() == [False] * 10 + [True] * 2
    assert table["error"][3] == score_stack(original.stack(3), original.fold(3), "error")["error"][0]
    assert {"margin", "val_margin", "val_auc", "knn10_accuracy"} <= set(table) and "r2" not in table
    assert table["recall_at_10"][6] == 1 and np.isnan(table["recall_at_10"][4])
    pd.testing.assert_frame_equal(relae_jax.load(original.folder).table, table)


def test_each_scaling_and_code_size_has_its_baselines_and_an_ignored_axis_shares_scores():
    axes = {"scaling": ["minmax", "none"], "latent": [1, 2], "alpha": [0, 0.5]}
    table = evaluate(train(IRIS.replace(model="bae", folds=None, sweep=axes))).table
    assert table[:8].groupby(["scaling", "latent"])["mse"].nunique().tolist() == [1] * 4
    pca = table[table["model"] == "pca"].set_index(["scaling", "latent"])["mse"]
    assert len(pca) == 4 and pca["minmax", 2] < pca["minmax", 1] < pca["none", 2] < pca["none", 1]


@pytest.mark.parametrize("names", [{"metrics": ["eror"]}, {"baselines": ["isomapp"]}])
def test_unknown_names_are_refused_before_any_work(folder, names, work):
    with pytest.raises(InputError, match="did you mean"):
        evaluate(folder, **names)
    assert not work


def test_a_second_call_scores_only_what_is_new_and_drops_nothing(original, folder, work):
    pd.testing.assert_frame_equal(evaluate(folder).table, original.table)
    assert not work
    table = evaluate(folder, metrics="triplets", baselines="isomap").table
    assert all(method == "isomap" or metric == "triplets" for method, metric in work)
    assert ("isomap", "margin") in work and ("lda", "triplets") in work
    kept = table[table["model"] != "isomap"].reset_index(drop=True)
    pd.testing.assert_frame_equal(kept[original.table.columns], original.table)
    assert "disconnected" in reporting.summary_text(relae_jax.load(folder))


def test_a_study_in_memory_keeps_its_scores_too(work):
    results = evaluate(train(IRIS), metrics="margin")
    work.clear()
    assert {"margin", "triplets"} <= set(evaluate(results, metrics="triplets").table)
    assert {metric for _, metric in work} == {"triplets"}


def test_the_folder_remembers_its_configs_lists(folder):
    register_baseline("absent", PCA)
    train(IRIS.replace(baselines=["kernel-pca", "absent"], metrics=["triplets"]), folder)
    del BASELINES["absent"]
    results = evaluate(folder)
    assert results.table.query("model == 'kernel-pca'")["triplets"].notna().tolist() == [True, True]
    assert "the baseline absent are missing" in reporting.summary_text(results)


@pytest.mark.parametrize("details", [None, "{", "[]"], ids=["version 1", "cut short", "not ours"])
def test_results_csv_alone_keeps_its_scores(original, folder, details, work):
    (folder / "scores.json").write_text(details) if details else (folder / "scores.json").unlink()
    saved = pd.read_csv(folder / "results.csv").drop(columns=["knn10_accuracy", "val_knn10_accuracy"])
    saved.assign(error=0.125).to_csv(folder / "results.csv", index=False)
    table = evaluate(folder).table
    assert (table["error"] == 0.125).all() and table["model"].equals(original.table["model"])
    assert table["knn10_accuracy"].equals(original.table["knn10_accuracy"])
    assert not {"error", "margin", "mse"} & {metric for method, metric in work if method in (0, "pca")}


def test_more_training_withdraws_the_old_scores_and_report(original, folder, work, no_figures):
    before = evaluate(folder, report=True)
    (folder / "tables" / "mine.csv").write_text("mine")
    train(IRIS, folder)
    assert (folder / "report.html").exists()

    results = train(IRIS.replace(epochs=4), folder)
    assert not (folder / "report.html").exists()
    assert [path.name for path in (folder / "tables").glob("*.*v")] == ["mine.csv"]
    assert pd.read_csv(folder / "results.csv").query("model == 'rae'")["mse"].isna().all()
    with pytest.raises(InputError, match="evaluate"):
        results.best("error")
    with pytest.raises(InputError, match="load it again"):
        evaluate(before)

    table = evaluate(folder).table
    assert {method for method, _ in work} == {0, 1, 2, 3}
    assert (table["mse"] != original.table["mse"])[:4].all() and table["margin"][:4].notna().all()
    pd.testing.assert_frame_equal(table[4:], original.table[4:])


def test_a_grown_study_scores_only_its_new_runs_and_folds(original, folder, work, capsys):
    results = train(IRIS.replace(sweep={"alpha": [0, 0.5, 0.9]}), folder)
    assert results.table["mse"][:6].notna().tolist() == [True] * 4 + [False] * 2
    export = ["export", str(folder), "--best", "mse", "--out", str(folder / "m.safetensors")]
    assert cli.main(export) == 0
    chosen = capsys.readouterr().out
    table = evaluate(folder).table
    assert {method for method, _ in work} == {4, 5}
    pd.testing.assert_frame_equal(table[:4], original.table[:4])
    assert cli.main(export) == 0 and "the best of 6" in chosen and chosen == capsys.readouterr().out

    work.clear()
    train(IRIS.replace(sweep={"alpha": [0, 0.5, 0.9], "seed": [0, 1]}), folder)
    assert evaluate(folder).table["margin"].notna().sum() == 12 + 3 * 4
    assert work.count(("lda", "error")) == 2 and not {*range(6)} & {method for method, _ in work}


def test_only_a_variational_run_has_an_elbo():
    table = evaluate(train(IRIS.replace(alpha=0.5, folds=None, sweep={"model": ["rae", "vae"]}))).table
    assert table.loc[table[["elbo", "val_elbo"]].notna().all(axis=1), "model"].tolist() == ["vae"]


def test_a_loaded_stack_has_its_elbo_and_encodes_without_its_data(tmp_path):
    vae = IRIS.replace(model="vae", alpha=0.5, folds=None)
    table = evaluate(train(vae, tmp_path / "named")).table
    loaded = relae_jax.load(tmp_path / "named")
    assert score_stack(loaded.stack(0), loaded.fold(0), "elbo")["elbo"] == pytest.approx([table["elbo"][0]])

    x = train(vae.replace(data=relae_jax.load_data("iris").x), tmp_path / "array").fold(0).held_out.features()
    assert relae_jax.load(tmp_path / "array").stack(0).encode(x).shape == (1, len(x), 2)


def test_results_that_were_loaded_before_training_finished_are_not_scored(original, folder):
    early = relae_jax.load(folder)
    early.runs = original.runs.assign(status="unfinished", epochs_trained=1, kept_epoch=1)
    with pytest.raises(InputError, match="load it again"):
        evaluate(early)
    pd.testing.assert_frame_equal(relae_jax.load(folder).table, original.table)


def test_no_run_is_chosen_by_a_metric_that_only_some_runs_have(folder):
    register_metric("spread", lambda x, code, x_hat, y: code.std())
    evaluate(folder, metrics="spread")
    del METRICS["spread"]
    results = evaluate(train(IRIS.replace(sweep={"alpha": [0, 0.5, 0.9]}), folder))
    for scored in (results, relae_jax.load(folder), evaluate([folder])):
        assert len(scored.best("error")) == 2
        with pytest.raises(InputError, match="some runs have no spread yet"):
            scored.best("spread")


def test_the_old_scores_of_an_edited_metric_choose_no_run(folder, capsys):
    def chosen():
        out = str(folder / "m.safetensors")
        assert cli.main(["export", str(folder), "--best", "spread", "--where", "fold=0", "--out", out]) == 0
        return capsys.readouterr().out.split(":")[0]

    register_metric("spread", lambda x, code, x_hat, y: code.std())
    evaluate(folder, metrics="spread")
    narrowest = chosen()
    register_metric("spread", lambda x, code, x_hat, y: -code.std())
    assert chosen() != narrowest
    with pytest.raises(InputError, match="evaluate again"):
        relae_jax.load(folder).best("spread")


def test_scores_hold_for_unchanged_weights_and_no_run_is_chosen_among_some(original, folder):
    runs = pd.concat([original.runs, original.runs[:1].assign(run=4, alpha=1.0)], ignore_index=True)
    runs.loc[:1, "epochs_trained"], runs.loc[1, "kept_epoch"] = 4, 4  # run 0 kept its earlier, best epoch
    table = read_scores(folder, runs)
    assert table["mse"][:5].notna().tolist() == [True, False, True, True, False]
    assert ScoreSheet.read(folder, runs).outdates_report
    results = relae_jax.load(folder)
    results.table = table
    with pytest.raises(InputError, match="2 runs have been trained since"):
        results.best("mse")
    assert "Chosen" not in (text := reporting.summary_text(results)) and "chose on" not in text


def test_an_interruption_keeps_what_was_scored(folder, work):
    def failing(latent):
        raise KeyboardInterrupt

    register_baseline("failing", failing)
    with pytest.raises(KeyboardInterrupt):
        evaluate(folder, metrics="triplets", baselines="failing")
    assert relae_jax.load(folder).table["triplets"].notna().any()


def test_the_report_is_drawn_again_only_if_it_would_differ(folder, no_figures):
    def drawn(**options):
        before = page.exists() and page.stat().st_mtime_ns
        evaluate(folder, report=True, **options)
        return page.stat().st_mtime_ns != before

    page = folder / "report.html"
    assert [drawn(), drawn(), drawn(metrics="triplets"), drawn()] == [True, False, True, False]
    (folder / "tables" / "scores.tex").unlink()
    assert drawn()


def test_a_registered_metric_works_everywhere_and_outlives_its_registration(folder, capsys, no_figures):
    def mine(x, code, x_hat, y):
        return -np.mean((x - x_hat) ** 2)

    register_metric("fit", mine, higher_is_better=True)
    table = evaluate(folder, metrics="fit").table
    np.testing.assert_allclose(table[["fit", "val_fit"]], -table[["mse", "val_mse"]], rtol=1e-4)
    trained = [train(IRIS.replace(keep_best=name, halve_by=name, halve_at=[1])) for name in ("fit", "mse")]
    outcomes = [results.table[["status", "kept_epoch", "uses_labels"]] for results in trained]
    pd.testing.assert_frame_equal(*outcomes)

    del METRICS["fit"]
    results = evaluate(folder, report=True)
    pd.testing.assert_frame_equal(results.table, table)
    pd.testing.assert_frame_equal(results.best("fit"), results.best("mse"))
    assert "Your own metric; higher is better" in (folder / "report.html").read_text("utf-8")
    for name in ("fit", "mse"):
        assert cli.main(["export", str(folder), "--best", name, "--out", str(folder / "m.safetensors")]) == 0
    chosen = [line.split(":")[0] for line in capsys.readouterr().out.splitlines() if "the best of" in line]
    assert len(chosen) == 2 and chosen[0] == chosen[1]


def test_an_edited_metric_or_baseline_is_scored_again(folder, work):
    def scored(factor, whiten):
        register_metric("spread", lambda x, code, x_hat, y: factor * code.std())
        register_baseline("mine", lambda latent: PCA(latent, whiten=whiten))
        work.clear()
        return evaluate(folder, metrics="spread", baselines="mine").table["spread"]

    first = scored(1, False)
    assert scored(1, False).equals(first) and not work
    assert scored(2, False).equals(2 * first) and {metric for _, metric in work} == {"spread"}
    assert scored(2, True).iloc[-1] != 2 * first.iloc[-1] and {method for method, _ in work} == {"mine"}
    del BASELINES["mine"]
    assert "mine" in set(evaluate(folder).table["model"])


def test_a_setting_that_shares_a_metrics_name_keeps_its_column(folder, original, no_figures):
    manifest = json.loads((folder / "study.json").read_text())
    manifest["settings_by_run"]["margin"] = [1.0, 1.0, 2.0, 2.0]
    (folder / "study.json").write_text(json.dumps(manifest | {"axes": ["alpha", "margin"]}))
    evaluate(folder, report=True)
    results = relae_jax.load(folder)
    assert results.table["margin"][:4].tolist() == [1, 1, 2, 2]
    assert results.table["margin_score"].equals(original.table["margin"])
    assert results.best("margin")["run"].equals(original.best("margin")["run"])
    assert statistics.paired_difference(results.table, "margin", {"margin": 2}, "pca") == pytest.approx(
        statistics.paired_difference(original.table, "margin", {"alpha": 0.5}, "pca")
    )


def test_studies_are_compared_on_the_folds_that_they_share(original, folder, tmp_path, capsys):
    train(IRIS.replace(alpha=0.5, epochs=4), tmp_path / "b")
    train(IRIS.replace(alpha=0.5, folds=3), tmp_path / "c")
    both = tmp_path / "both"
    assert cli.main(["evaluate", str(folder), str(tmp_path / "b"), "--out", str(both)]) == 0
    assert "b: rae" in capsys.readouterr().out and "between the studies" in (both / "report.html").read_text(
        "utf-8"
    )
    table = pd.read_csv(both / "results.csv")
    assert table["study"].fillna("").tolist() == [*"aaaabb", *[""] * 8] and table["margin"][:6].notna().all()
    [gap] = pd.read_csv(both / "tables" / "studies.csv").itertuples()
    expected = (
        relae_jax.load(tmp_path / "b").table["error"][:2].mean() - original.best("error")["error"].mean()
    )
    assert (gap.method, gap.minus, gap.pairs, gap.mean) == ("b: rae", "a: rae", 2, pytest.approx(expected))

    apart = evaluate([folder, tmp_path / "c"], out=both)
    assert "not paired" in " ".join(reporting.summary_text(apart).split())
    assert not (both / "report.html").exists()
    x = apart.fold(4).train.dataset.x
    np.testing.assert_array_equal(apart.model(5).encode(x), relae_jax.load(tmp_path / "c").model(1).encode(x))
    for studies, out in [([folder, folder], both), ([folder, tmp_path / "b"], folder)]:
        with pytest.raises(InputError, match="give"):
            evaluate(studies, out=out)


def test_other_rows_under_the_same_name_are_another_data_set():
    x = np.random.default_rng(0).random((2, 150, 4))
    table = evaluate([train(IRIS.replace(data=rows, alpha=0.5)) for rows in x]).table
    assert table["data"].nunique() == 2 and table["split_hash"].nunique() == 4
