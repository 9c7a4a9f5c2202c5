import sys
from dataclasses import fields

import jax
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

import relae_jax
from relae_jax import InputError, models
from relae_jax.host.device import Policy, use_policy
from relae_jax.settings import Hyper
from relae_jax.study.plan import make_plan
from relae_jax.training import batches, chunk, devices, loop, vectorize
from relae_jax.training.chunk_shapes import fill, shape_for_devices, shape_for_threads

CLOSE = {"rtol": 1e-3, "atol": 1e-4}


def train(study, **options):
    return relae_jax.train(study, progress=False, **options)


@pytest.mark.parametrize("model", ["rae", "knn-rae+relational+variational"])
def test_a_run_alone_equals_the_same_run_in_a_sweep(small, weights, model):
    axes = {"alpha": [0.1, 0.6], "learning_rate": [1e-3, 4e-3], "quantile": [0.0, 0.5], "seed": [0, 7]}
    sweep = train(small(model=model, folds=2, epochs=2, sweep=axes))
    chosen = {"alpha": 0.6, "learning_rate": 4e-3, "quantile": 0.5, "seed": 7}
    alone = train(small(model=model, folds=2, epochs=2, **chosen))
    assert len(sweep.table) == 32
    np.testing.assert_allclose(weights(sweep, 31), weights(alone, 1), **CLOSE)
    assert len({weights(sweep, run).tobytes() for run in range(32)}) == 32


def test_chunks_and_an_accelerators_single_shard_give_the_whole_sweep(small, weights, monkeypatch):
    study = small(epochs=2, sweep={"alpha": "0:1:51"})
    whole, chunked = train(study), train(study, chunk=8)
    with use_policy(Policy("gpu", has_bfloat16=False, flips_weights=True)):
        at_once = train(study)
    for run in range(51):
        np.testing.assert_allclose(weights(chunked, run), weights(whole, run), **CLOSE)
        np.testing.assert_allclose(weights(at_once, run), weights(whole, run), **CLOSE)


def test_running_out_of_memory_halves_the_chunk(small, weights, monkeypatch):
    study, sizes = small(sweep={"alpha": "0:0.7:8"}), []
    whole = train(study)

    def small_device(program, layout, state, *rest):
        sizes.append(state.status.size)
        if state.status.size > 2:
            kind = ValueError if state.status.size == 4 else jax.errors.JaxRuntimeError
            raise kind("RESOURCE_EXHAUSTED: Out of memory")
        return vectorize.train_epoch(program, layout, state, *rest)

    monkeypatch.setattr(chunk, "train_epoch", small_device)
    with pytest.warns(UserWarning, match="out of memory"), use_policy(Policy("gpu", has_bfloat16=False)):
        squeezed = train(study)
    assert sizes[:3] == [8, 4, 2]
    np.testing.assert_allclose(weights(squeezed, 7), weights(whole, 7), **CLOSE)


@given(
    st.lists(st.integers(0, 6), min_size=1, max_size=60),
    st.integers(1, 5),
    st.integers(1, 70),
    st.integers(1, 20),
    st.sampled_from([shape_for_devices, shape_for_threads]),
)
def test_chunks_cover_every_member_once_within_the_limits(folds, count, most_runs, widest, choose_shape):
    folds = np.array(folds)
    shape, pending = choose_shape(folds, count, most_runs, widest), np.arange(len(folds))
    assert shape.lanes % shape.shard_lanes == shape.shard_lanes % shape.devices == 0
    assert shape.size <= max(most_runs, count) and shape.width <= widest
    while len(pending):
        places, real = fill(shape, pending, folds[pending])
        assert (folds[places] == folds[places[:, :1]]).all()
        assert len(set(places[real])) == real.sum() > 0 and set(places.ravel()) <= set(pending)
        pending = np.setdiff1d(pending, places[real])


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize(("folds", "widest"), [(3, 2), (5, 2), (10, 3), (10, 4)])
def test_large_runs_take_smaller_shards_rather_than_spare_places(folds, widest, threads):
    assert shape_for_threads(np.arange(folds), threads, 100, widest).size == folds


def test_small_runs_fill_one_shard_a_thread():
    assert shape_for_threads(np.arange(5), 2, 100, 1000).shard_lanes == 3


def is_count(field):
    return field.type is int or field.name == "perplexity"


def test_no_hyper_field_causes_a_retrace(small, monkeypatch):
    traces, verdict = [], vectorize.close_epoch
    monkeypatch.setattr(vectorize, "close_epoch", lambda *arguments: traces.append(1) or verdict(*arguments))
    everything = "+".join(["bae", *models.PARTS])
    study = small(
        model=everything, optimizer="momentum", kernel="cosine", hidden=(5,), epochs=1, batch_size=16
    )
    study = study.replace(data=relae_jax.load_data("digits").x[:40], sweep={"seed": [0, 1]})
    base = {field.name: 1 if is_count(field) else 0.25 for field in fields(Hyper)}
    assert base.keys() <= make_plan(study).groups[0].members[0].values.keys()
    train(study.replace(**base))
    for name, value in base.items():
        train(study.replace(**base | {name: 2 * value}))
    assert len(traces) == 1


def test_a_sweep_over_every_hyper_field_is_one_group(small):
    study = small(model="+".join(["bae", *models.PARTS]), optimizer="momentum", kernel="cosine")
    for field in fields(Hyper):
        (group,) = make_plan(
            study.replace(sweep={field.name: [1, 2] if is_count(field) else [0.2, 0.4]})
        ).groups
        assert len(group.members) == 2, field.name


def test_runs_that_differ_in_an_ignored_setting_are_trained_once(small, weights):
    study = small(
        sweep={"model": ["bae", "b-ae", "rae"], "alpha": [0.2, 0.5], "relation": ["dot", "centred"]}
    )
    assert [len(group.members) for group in make_plan(study).groups] == [1, 2, 2]
    results = train(study.replace(relation="dot"))
    assert len(results.table) == 6
    np.testing.assert_array_equal(weights(results, 0), weights(results, 3))
    assert "noise has no effect with these settings" in make_plan(small(noise=0.5)).notes


def test_what_depends_on_the_batch_alone_is_computed_once(small, monkeypatch):
    lowered = []

    def spy(*arguments):
        lowered.append(vectorize.train_epoch.lower(*arguments).as_text())
        return vectorize.train_epoch(*arguments)

    monkeypatch.setattr(chunk, "train_epoch", spy)
    with use_policy(Policy("gpu", has_bfloat16=False)):
        train(small(epochs=1, sweep={"alpha": "0:0.6:7"}))
    products = [line.split("->")[-1].strip() for line in lowered[0].splitlines() if "dot_general" in line]
    assert products.count("tensor<128x128xf32>") == products.count("tensor<7x128x128xf32>") == 1


@pytest.mark.parametrize("optimizer", ["adam", "sgd"])
@pytest.mark.parametrize("activation", ["relu", "sigmoid"])
def test_a_diverging_run_leaves_its_neighbour_unharmed(small, weights, optimizer, activation):
    study = small(optimizer=optimizer, activation=activation)
    results = train(study.replace(sweep={"learning_rate": [1e-3, 1e30]}))
    calm = train(study.replace(sweep={"learning_rate": [1e-3, 2e-3]}))
    assert list(results.table["status"]) == ["done", "diverged"]
    np.testing.assert_array_equal(weights(results, 0), weights(calm, 0))
    assert np.isfinite(weights(results, 1)).all()


@pytest.mark.parametrize("repack", [False, True])
def test_each_run_stops_by_algorithm_1_and_is_frozen(small, weights, monkeypatch, repack):
    monkeypatch.setitem(loop.COMPILE_OPERATIONS, "cpu", 0 if repack else np.inf)
    study = small(epochs=30, schedule="constant", patience=2, sweep={"tolerance": [0, 0.03]})
    results = train(study)
    assert list(results.table["status"]) == ["done", "converged"]
    stopped = results.table["epochs_trained"][1]
    change = np.abs(np.diff(results.curves.query("run == 1 and term == 'loss'")["value"]))
    assert len(change) == stopped - 1 < 29 and (change[-2:] <= 0.03).all() and change[-3] > 0.03
    np.testing.assert_allclose(weights(results, 1), weights(train(study.replace(epochs=stopped)), 0), **CLOSE)


@pytest.mark.parametrize("rows", [5, 129])
def test_every_row_is_used_and_no_batch_repeats_one(small, rows):
    study = small(data=np.random.default_rng(0).random((rows, 6)), all_rows=True)
    (group,) = make_plan(study).groups
    order = batches.Batches(group, {}).orders(np.array([0]), 0)[0][..., 0]
    assert set(order.ravel()) == set(range(rows))
    assert all(len(set(batch)) == min(rows, 128) for batch in order)
    assert train(study).table["status"][0] == "done"


def test_resident_streamed_and_sparse_rows_train_alike(small, weights, monkeypatch):
    x = 7 * np.maximum(np.random.default_rng(0).normal(size=(300, 12)), 0)
    study = small(
        data=x, model="knn-rae", batch_size=32, folds=2, scaling="minmax", sweep={"noise": [0.2, 0.4]}
    )
    prepared = train(study)
    monkeypatch.setattr(batches, "PREPARED_BYTES", 0)
    monkeypatch.setattr(batches, "BLOCK_BYTES", 15_000)
    for data, placement in (
        (x, "resident"),
        (x + 1e9, "prepared"),
        (scipy.sparse.csr_array(x), "streamed"),
        (x + 1e9, "streamed"),
    ):
        monkeypatch.setattr(batches, "CPU_RESIDENT_BYTES", 0 if placement == "streamed" else 1 << 30)
        assert batches.choose_placement(make_plan(study.replace(data=data)).groups[0])[0] == placement
        results = train(study.replace(data=data))
        np.testing.assert_allclose(weights(results, 3), weights(prepared, 3), **CLOSE)
        np.testing.assert_allclose(results.curves["value"], prepared.curves["value"], rtol=1e-3)


def test_halving_keeps_each_folds_best_and_stops_the_rest(small, weights):
    rates = {"learning_rate": [1e-5, 1e-2, 1e-4, 1e-3]}
    study = small(validation=0.2, folds=2, epochs=6, sweep=rates)
    halved, full = train(study.replace(halve_at=(1, 3))), train(study)
    assert list(halved.table.query("fold == 1")["epochs_trained"]) == [1, 6, 1, 3]
    assert list(halved.table.query("fold == 0")["status"]) == ["dropped", "done", "dropped", "dropped"]
    np.testing.assert_allclose(weights(halved, 3), weights(full, 3), **CLOSE)


def test_the_best_epoch_is_kept_by_validation_score(small, weights, monkeypatch):
    costs = iter([3.0, 1.0, 2.0, 5.0])
    monkeypatch.setattr(relae_jax.api, "_validation_cost", lambda *_: np.array([next(costs)]))
    study = small(validation=0.2, decay_epochs=4)
    results = train(study.replace(keep_best="error"))
    assert results.table.loc[0, ["kept_epoch", "epochs_trained", "uses_labels"]].tolist() == [2, 4, True]
    np.testing.assert_array_equal(weights(results), weights(train(study.replace(epochs=2))))


def test_best_picks_on_validation_rows_and_reports_the_held_out_score(small):
    results = train(small(validation=0.2, folds=2, sweep={"alpha": [0.0, 0.5]}))
    with pytest.raises(InputError, match="val_error"):
        results.best("error")
    results.table = results.table.assign(val_error=[0.1, 0.4, 0.2, 0.3], error=[0.9, 0.1, 0.2, 0.8])
    picks = results.best("error")
    assert picks[["fold", "alpha", "error"]].to_numpy().tolist() == [[0, 0.0, 0.9], [1, 0.5, 0.8]]


def test_callbacks_hear_every_run_and_epoch(small, tmp_path):
    reports, board = [], relae_jax.TensorBoard(tmp_path)
    results = train(small(sweep={"alpha": [0.0, 0.5]}), callbacks=[reports.append, board])
    board.close()
    heard = [report.losses["gram"] for report in reports if report.name == "1 alpha=0.5 fold=0"]
    np.testing.assert_allclose(heard, results.curves.query("run == 1 and term == 'gram'")["value"])
    (events,) = tmp_path.glob("events.*")
    assert events.read_bytes().count(b"gram/1_alpha-0.5_fold-0") == 4


def test_runs_with_other_targets_or_units_are_not_rivals(small, tmp_path):
    x = np.random.default_rng(0).random((60, 3))
    frame = pd.DataFrame(x).add_prefix("x").assign(u=x[:, 0] > 0.5, v=x[:, 1] > 0.5)
    frame.to_csv(tmp_path / "t.csv", index=False)
    axes = {"label": "u,v", "scaling": "auto,standard", "skip_rows": "0"}
    results = train(small(data=tmp_path / "t.csv", validation=0.2, sweep=axes))
    relae_jax.evaluate(results, progress=False)
    assert list(results.best("error")["label"]) == ["u", "v"] and len(results.best("mse")) == 4
    assert list(results.table.query("model == 'pca'")["label"]) == ["u", "u", "v", "v"]


def test_scores_and_baselines_do_not_see_the_weighting(small):
    x = np.random.default_rng(0).random((80, 60))
    x[:, :8] += 3 * x[:, 8:9]
    results = train(small(data=x, sweep={"scaling": ["weighted", "auto"]}))
    table = relae_jax.evaluate(results, progress=False).table
    assert table.query("model == 'pca'")["mse"].nunique() == 1
    rows, span = x[results.fold(0).held_out.indices], np.ptp(x[results.fold(0).train.indices], axis=0)
    model = results.model(0)
    wanted = np.mean(((model.reconstruct(rows) - rows) / span) ** 2)
    assert [table["mse"][0], model.errors(rows).mean()] == pytest.approx([wanted] * 2, rel=1e-3)


def test_halving_by_a_metric_with_no_value_is_refused(small):
    with pytest.raises(InputError, match="recall_at_10 cannot be computed on"):
        train(small(validation=0.006, halve_at=[1], halve_by="recall_at_10", sweep={"alpha": [0.0, 0.5]}))


def test_training_is_float32_in_64_bit_mode(small, weights):
    with jax.enable_x64(True):
        wide = train(small())
        assert wide.model(0).encode(np.zeros((1, 8, 8))).dtype == np.float32
    np.testing.assert_array_equal(weights(wide), weights(train(small())))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux limits memory maps")
def test_programs_are_released_before_the_memory_maps_run_out(small, monkeypatch):
    released = []
    monkeypatch.setattr(jax, "clear_caches", lambda: released.append(True))
    monkeypatch.setattr(devices, "MOST_MAPS", 10)
    train(small())
    assert released
