import errno
import json
import os
import signal

import numpy as np
import pandas as pd
import pytest

import relae_jax
from relae_jax import InputError
from relae_jax.storage import checkpoints
from relae_jax.storage.store import StudyFolder
from relae_jax.study.plan import make_plan


@pytest.fixture
def study(small):
    return small(decay_epochs=4, sweep={"alpha": [0.0, 0.5]})


def train(study, out, **options):
    return relae_jax.train(study, out, **{"progress": False, "checkpoint_seconds": 1e9, **options})


def saved_state(folder):
    return checkpoints.restore(folder / "groups/0/checkpoints", pytest.fail)[0]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def stop_at(epoch, number=signal.SIGTERM):
    def callback(report):
        if (report.run, report.epoch) == (0, epoch):
            os.kill(os.getpid(), number)

    return [callback]


@pytest.mark.parametrize("model", ["rae", "knn-rae+variational"])
def test_more_epochs_extend_to_the_same_weights_optimizer_and_curves(study, tmp_path, capsys, model):
    study = study.replace(model=model)
    whole = train(study, tmp_path / "whole")
    train(study.replace(epochs=2), tmp_path / "halves")
    halves = train(study, tmp_path / "halves", progress=True)
    assert "resuming from epoch 2" in capsys.readouterr().out
    np.testing.assert_equal(saved_state(tmp_path / "halves"), saved_state(tmp_path / "whole"))
    pd.testing.assert_frame_equal(halves.curves, whole.curves)


def test_an_extension_keeps_the_stored_schedule(small, tmp_path):
    train(small(epochs=2), tmp_path)
    table = train(small(epochs=5), tmp_path).table
    assert table.loc[0, ["decay_epochs", "epochs_trained", "status"]].tolist() == [2, 5, "done"]


def test_the_same_command_again_changes_nothing(study, tmp_path, capsys):
    train(study, tmp_path)
    before = contents(tmp_path)
    train(study, tmp_path, progress=True)
    assert "resuming from epoch 4" in capsys.readouterr().out
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"latent": 4}, "latent was 8, now 4"),
        ({"epochs": 2}, "epochs was 4, now 2"),
        ({"decay_epochs": 9}, "decay_epochs was 4.0, now 9.0"),
        ({"sweep": {"alpha": [0.0, 0.7]}}, "alpha was 0.0,0.5, now 0.0,0.7"),
        ({"sweep": {"seed": [1, 2]}}, "seed was 0, now 1,2"),
        ({"clip_norm": 1}, "clip_norm was 0.0, now 1.0"),
        ({"data": np.random.default_rng(0).random((50, 8, 8))}, "data was digits"),
    ],
)
def test_a_different_study_is_refused_by_name_and_nothing_is_touched(study, tmp_path, change, named):
    train(study, tmp_path)
    before = contents(tmp_path)
    with pytest.raises(InputError, match=named):
        train(study.replace(**change), tmp_path)
    assert contents(tmp_path) == before


def test_a_folder_of_other_files_or_with_another_writer_is_refused(study, tmp_path):
    with StudyFolder(tmp_path).writing(), pytest.raises(InputError, match="another process is writing"):
        train(study, tmp_path)
    (tmp_path / "results.csv").write_text("mine")
    with pytest.raises(InputError, match=r"holds results\.csv and no study"):
        train(study, tmp_path)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_and_the_rest_resumes_in_other_chunks(study, weights, tmp_path, number):
    with pytest.raises(KeyboardInterrupt, match="saved"):
        train(study, tmp_path, callbacks=stop_at(3, number), chunk=1)
    table = relae_jax.load(tmp_path).table
    assert list(table["status"]) == ["unfinished"] * 2 and list(table["epochs_trained"]) == [3, 0]
    resumed, unbroken = train(study, tmp_path), train(study, None)
    for run in (0, 1):
        np.testing.assert_allclose(weights(resumed, run), weights(unbroken, run), rtol=1e-3, atol=1e-4)


def test_halving_the_best_epoch_and_pretraining_survive_a_stop(study, weights, tmp_path):
    study = study.replace(validation=0.2, halve_at=(2,), keep_best="mse", pretrain_epochs=1)
    with pytest.raises(KeyboardInterrupt):
        train(study, tmp_path, callbacks=stop_at(2))
    resumed, unbroken = train(study, tmp_path), train(study, None)
    pd.testing.assert_frame_equal(resumed.table, unbroken.table)
    assert sorted(resumed.table["status"]) == ["done", "dropped"]
    np.testing.assert_allclose(weights(resumed), weights(unbroken), rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("damage", ["truncated", "one byte changed"])
def test_a_damaged_checkpoint_falls_back_to_the_one_before(study, weights, tmp_path, capsys, damage):
    with pytest.raises(KeyboardInterrupt):
        train(study, tmp_path, callbacks=stop_at(3), checkpoint_seconds=0)
    kernel = saved_state(tmp_path)["state-learner-params-layers-encoder_kernel_0"].tobytes()
    for path, content in contents(tmp_path / "groups/0/checkpoints/3").items():
        if (start := content.find(kernel)) >= 0:
            changed = bytes([content[start] ^ 1]) + content[start + 1 :]
            path.write_bytes(content[:start] + (changed if damage == "one byte changed" else b""))
    resumed = train(study, tmp_path, progress=True)
    printed = capsys.readouterr().out
    assert "is damaged; falling back to the one before" in printed and "resuming from epoch 2" in printed
    np.testing.assert_array_equal(weights(resumed, 1), weights(train(study, None), 1))


def test_a_full_disk_is_a_clear_error_and_the_last_checkpoint_stays_whole(study, tmp_path, monkeypatch):
    train(study.replace(epochs=2), tmp_path)
    before = saved_state(tmp_path)

    def full(*arguments, **options):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(checkpoints.ocp.PyTreeCheckpointHandler, "finalize", full)
        with pytest.raises(InputError, match="no space left on the disk; the last one is whole"):
            train(study, tmp_path)
    assert [path.name for path in (tmp_path / "groups/0/checkpoints").iterdir()] == ["1"]
    np.testing.assert_equal(saved_state(tmp_path), before)


def test_the_folder_records_what_made_it(study, tmp_path):
    train(study, tmp_path)
    manifest = json.loads((tmp_path / "study.json").read_text())
    assert manifest["format_version"] == 2 and {"jax", "flax", "optax"} <= manifest["packages"].keys()
    assert manifest["settings"]["learning_rate"] == 2e-3 and manifest["settings_by_run"] == {
        "alpha": [0, 0.5]
    }
    (tmp_path / "study.json").write_text(json.dumps(manifest | {"format_version": 3}))
    with pytest.raises(InputError, match="format version 3"):
        relae_jax.load(tmp_path)


def test_scores_are_loaded_until_training_goes_on(study, tmp_path):
    scored = relae_jax.evaluate(train(study.replace(epochs=2), tmp_path), report=False, progress=False).table
    loaded = relae_jax.load(tmp_path).table
    pd.testing.assert_frame_equal(loaded[["run", "model", "mse"]], scored[["run", "model", "mse"]])
    train(study, tmp_path)
    assert "mse" not in relae_jax.load(tmp_path).table


def test_data_that_has_changed_is_not_scored(study, tmp_path):
    x = np.random.default_rng(0).random((60, 5))
    np.save(tmp_path / "x.npy", x)
    train(study.replace(data=tmp_path / "x.npy"), tmp_path / "out")
    np.save(tmp_path / "x.npy", x[::-1])
    with pytest.raises(InputError, match="no longer holds the rows"):
        relae_jax.evaluate(tmp_path / "out")
    assert len(relae_jax.load(tmp_path / "out", data=x).fold(0).train) == 48


def test_a_run_is_found_by_its_settings(study):
    results = train(study, None)
    assert results.model(alpha=0.5, hidden=[16]).settings["alpha"] == 0.5
    with pytest.raises(InputError, match=r"2 runs match.*alpha"):
        results.model()
    with pytest.raises(InputError, match="no run has"):
        results.model(9)


def test_a_mistyped_extension_can_be_taken_back(study, weights, tmp_path):
    train(study.replace(epochs=2), tmp_path)
    with pytest.raises(KeyboardInterrupt):
        train(study.replace(epochs=1000), tmp_path, callbacks=stop_at(3))
    np.testing.assert_array_equal(weights(train(study, tmp_path)), weights(train(study, None)))


def test_unreadable_checkpoints_and_finished_weights_are_never_lost(study, weights, tmp_path):
    finished = weights(train(study, tmp_path))
    (tmp_path / "groups/0/checkpoints/1/_METADATA").write_text("{")
    with pytest.warns(UserWarning, match="damaged|from the start"), pytest.raises(KeyboardInterrupt):
        train(study.replace(epochs=9), tmp_path, callbacks=stop_at(1))
    np.testing.assert_array_equal(weights(relae_jax.load(tmp_path)), finished)
    assert len(list(tmp_path.glob("groups/0/checkpoints/1-*.damaged"))) == 1


def test_resuming_keeps_the_stored_rows_where_a_release_would_split_otherwise(study, tmp_path, monkeypatch):
    before = train(study.replace(epochs=2), tmp_path).fold(0).indices()
    monkeypatch.setattr(relae_jax.data.folds, "HELD_OUT_SHARE", 0.3)
    (group,) = make_plan(study, StudyFolder(tmp_path)).groups
    np.testing.assert_equal(group.folds[0].indices(), before)


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text[:200],
        lambda text: "[]",
        lambda text: text.replace('"groups"', '"troops"'),
        lambda text: text.replace('"run_count": 2', '"run_count": 3'),
        lambda text: text.replace('"fingerprint"', '"thumb"'),
    ],
)
def test_a_broken_manifest_is_one_clear_error(study, tmp_path, damage):
    train(study, tmp_path)
    (tmp_path / "study.json").write_text(damage((tmp_path / "study.json").read_text()))
    for job in (lambda: relae_jax.load(tmp_path), lambda: train(study, tmp_path)):
        with pytest.raises(InputError, match=r"study\.json is damaged"):
            job()
