"""A study that grows, lists its runs or samples them."""

import os
import signal

import numpy as np
import pandas as pd
import pytest

import relae_jax
from relae_jax import InputError, Study
from relae_jax.cli import main
from relae_jax.study.plan import make_plan

CLOSE = {"rtol": 1e-3, "atol": 1e-4}


def train(study, out=None, **options):
    """The results, and the runs that trained."""
    reports = []
    results = relae_jax.train(
        study, out, progress=False, callbacks=[reports.append, *options.get("then", ())]
    )
    return results, sorted({report.run for report in reports})


def by_settings(results, weights, names):
    return {tuple(row[names]): weights(results, row["run"]) for _, row in results.table.iterrows()}


def test_growing_trains_only_the_new_runs_and_equals_the_whole(small, weights, tmp_path):
    first, _ = train(small(sweep={"alpha": [0.5, 0.1]}), tmp_path)
    before = [weights(first, run) for run in (0, 1)]
    larger = small(sweep={"model": ["bae", "rae"], "seed": [1, 0], "alpha": [0.1, 0.5]})
    (grown, trained), (whole, _) = train(larger, tmp_path), train(larger)
    assert trained == list(range(2, 8)) and list(grown.table["alpha"][:2]) == [0.5, 0.1]
    np.testing.assert_array_equal([weights(grown, run) for run in (0, 1)], before)
    got, wanted = (by_settings(results, weights, ["model", "seed", "alpha"]) for results in (grown, whole))
    assert got.keys() == wanted.keys()
    for key in wanted:
        np.testing.assert_allclose(got[key], wanted[key], **CLOSE)
    assert train(larger, tmp_path)[1] == []
    with pytest.raises(InputError, match="seed was 0,1, now 0"):
        train(larger.replace(seed=0), tmp_path)


def test_an_axis_that_the_stored_model_ignores_trains_nothing(small, tmp_path):
    train(small(model="bae"), tmp_path)
    results, trained = train(small(model="bae", sweep={"alpha": [0.1, 0.2]}), tmp_path)
    assert trained == [] and results.table[["alpha", "status"]].to_numpy().tolist() == [
        [0.1, "done"],
        [0.2, "done"],
    ]


def test_a_corruption_that_is_registered_later_can_become_an_axis(small, tmp_path):
    train(small(model="dae"), tmp_path)
    relae_jax.register_corruption("dim", lambda key, x, strength: (1 - strength) * x)
    assert train(small(model="dae", sweep={"dim": [0, 0.5]}), tmp_path)[1] == [1]


def test_new_runs_take_the_schedule_of_an_extended_study(small, tmp_path):
    train(small(epochs=2), tmp_path)
    results, _ = train(small(epochs=4, sweep={"seed": [0, 1]}), tmp_path)
    assert results.table[["decay_epochs", "epochs_trained"]].to_numpy().tolist() == [[2, 4], [2, 4]]


def test_a_stop_while_growing_loses_nothing(small, weights, tmp_path):
    before = weights(train(small(alpha=0.1), tmp_path)[0])
    larger = small(sweep={"alpha": [0.1, 0.5]})
    with pytest.raises(KeyboardInterrupt):
        train(larger, tmp_path, then=[lambda report: os.kill(os.getpid(), signal.SIGTERM)])
    stopped = relae_jax.load(tmp_path)
    assert list(stopped.table["status"]) == ["done", "unfinished"]
    np.testing.assert_array_equal(weights(stopped), before)
    np.testing.assert_array_equal(weights(train(larger, tmp_path)[0], 1), weights(train(small(alpha=0.5))[0]))


def test_in_a_halved_study_new_runs_must_beat_the_recorded_field(small, tmp_path):
    study = small(validation=0.2, halve_at=[2])
    train(study.replace(sweep={"learning_rate": [3e-3, 1e-2]}), tmp_path)
    results, _ = train(study.replace(sweep={"learning_rate": [3e-3, 1e-2, 1e-5, 1e-4]}), tmp_path)
    assert list(results.table["status"]) == ["dropped", "done", "dropped", "dropped"]


def test_listed_runs_cross_the_axes_and_a_flag_pins_them(small):
    study = small(runs=[{"alpha": 0.1}, {"alpha": 0.6, "model": "rdae"}], sweep={"seed": [0, 1]})
    runs = pd.DataFrame(make_plan(study).runs)[["model", "alpha", "seed"]].to_numpy().tolist()
    assert runs == [["rae", 0.1, 0], ["rae", 0.1, 1], ["rdae", 0.6, 0], ["rdae", 0.6, 1]]
    assert [run["model"] for run in study.replace(model="bae", alpha=0.2).combinations()] == ["bae", "bae"]


def test_samples_fill_their_ranges_in_one_program(small):
    study = small(sweep={"learning_rate": "1e-4:1e-1:log", "alpha": "0:0.8"}, samples=31)
    (group,) = make_plan(study).groups
    rates, alphas = np.transpose([[m.values["learning_rate"], m.values["alpha"]] for m in group.members])
    cells = np.histogram2d(np.log10(rates), alphas + 1e-9, 4, [[-4, -1], [0, 0.8]])[0]
    assert len(group.members) == 31 and cells.min() >= 1 and cells.max() <= 3


def test_the_command_grows_a_sampled_study(tmp_path, capsys):
    flags = [
        "train",
        "--model",
        "rae",
        "--hidden",
        "16",
        "--latent",
        "8",
        "--epochs",
        "4",
        "--sweep",
        "alpha=0:1",
        "--samples",
    ]
    assert main([*flags, "2", "--out", str(tmp_path)]) == main([*flags, "4", "--out", str(tmp_path)]) == 0
    assert "growing the stored 2 runs by 2" in capsys.readouterr().out
    assert list(relae_jax.load(tmp_path).table["alpha"]) == [0.5, 0.75, 0.25, 0.375]


def test_a_config_lists_runs_and_its_folder_remembers_what_to_score(tmp_path):
    study = "Study(model='rae', hidden=[16], latent=8, epochs=4, runs=[{'alpha': 0.1}, {'seed': 1}])"
    (tmp_path / "mine.py").write_text(f"from relae_jax import Study\nstudy = {study}\nbaselines = ['lda']")
    assert main(["train", str(tmp_path / "mine.py"), "--out", str(tmp_path / "out")]) == 0
    assert main(["evaluate", str(tmp_path / "out"), "--no-report"]) == 0
    table = pd.read_csv(tmp_path / "out/results.csv")
    assert table[["alpha", "seed"]][:2].to_numpy().tolist() == [[0.1, 0], [0.3, 1]] and "lda" in set(
        table["model"]
    )


@pytest.mark.parametrize(
    ("form", "message"),
    [
        ({"sweep": {("alpha", "seed"): [(0.1, 0)]}}, r"give Study\(runs="),
        ({"sweep": [{"alpha": 0.1}]}, "sweep maps each axis"),
        ({"sweep": {"alpha": {"low": 0}}}, "takes a list of values"),
        ({"runs": {"alpha": [0.1]}}, "runs is a list"),
        ({"runs": []}, "runs is a list"),
        ({"runs": [0.1]}, "runs is a list"),
        ({"runs": [{"alpha": [0.1, 0.2]}]}, "alpha must be a finite number"),
        ({"runs": [{"alpah": 0.1}]}, "did you mean 'alpha'"),
        ({"runs": [{"alpha": 0.1}], "sweep": {"alpha": [0.2]}}, "both in runs and swept"),
        ({"sweep": {"alpha": "0:1"}}, "has no count"),
        ({"sweep": {"alpha": "0:1:3"}, "samples": 4}, "ranges with no count"),
        ({"sweep": {"alpha": "0:2"}, "samples": 4}, r"in \[0, 1\]"),
        ({"sweep": {"alpha": "0:1:log"}, "samples": 4}, "both ends above 0"),
        ({"sweep": {"alpha": "0:1"}, "samples": 0.5}, "samples must be a whole number"),
        ({"sweep": {"alpha": "0:1"}, "samples": 10**9}, "past the limit"),
    ],
)
def test_mistaken_forms_are_named(form, message):
    with pytest.raises(InputError, match=message):
        Study(**form)
