import subprocess
import sys

import jax
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from safetensors.numpy import save_file

import relae_jax
from relae_jax import Dataset, InputError, Study
from relae_jax.api import refit

GENERATOR = np.random.default_rng(0)
X = GENERATOR.random((129, 2)) @ GENERATOR.dirichlet([1, 1], 5).T  # five columns in [0, 1], of rank 2
SMALL = {"model": "rae", "hidden": (), "latent": 2, "epochs": 2}


def train(data, **settings):
    return relae_jax.train(Study(data=data, **SMALL | settings), progress=False)


def fit(x, **settings):
    return train(Dataset(x), all_rows=True, **settings).model()


def same(first, second):
    return jax.tree.all(jax.tree.map(np.array_equal, first, second))


@pytest.fixture(scope="module")
def model():
    return fit(X)


@pytest.mark.parametrize("low", [3, -13, 1e9])
def test_rows_come_back_in_their_own_units(low):
    x = low + 10 * X
    rebuilt = fit(x, epochs=150, learning_rate=0.05).reconstruct(x)
    assert np.mean((rebuilt - x) ** 2) < 0.1 * x.var(axis=0).mean()


@pytest.mark.parametrize("name", ["vae", "dae"])
def test_a_code_depends_on_its_row_alone(name):
    model = fit(X, model=name)
    many = np.tile(X, (5, 1))
    np.testing.assert_array_equal(model.encode(X[:2]), model.encode(X)[:2])
    np.testing.assert_array_equal(model.encode(many), np.tile(model.encode(X), (5, 1)))


@pytest.mark.parametrize("count", [5, 129])
def test_every_row_is_encoded(count):
    model = fit(X[:count], batch_size=128)
    stack = model._stack
    expected = stack.encode(model.preprocessor.transform(X[:count]))[0]
    np.testing.assert_allclose(model.encode(X[:count]), expected, atol=1e-6)
    assert len(np.unique(expected, axis=0)) == count


def test_every_kind_of_input_gives_the_same_codes(model, tmp_path):
    np.save(tmp_path / "x.npy", X)
    mapped = np.load(tmp_path / "x.npy", mmap_mode="r")
    for x in (X.tolist(), pd.DataFrame(X), scipy.sparse.coo_array(X), Dataset(X), mapped):
        np.testing.assert_array_equal(model.encode(x), model.encode(X))
        assert model.reconstruct(x).shape == X.shape


def test_wrong_widths_are_named(model):
    with pytest.raises(InputError, match=r"4 columns.*trained on 5"):
        model.encode(X[:, :4])
    with pytest.raises(InputError, match=r"\(rows, 2\).*\(129, 3\)"):
        model.decode(X[:, :3])


def test_a_member_of_a_sweep_encodes_alike_in_a_new_process(tmp_path):
    results = train(Dataset(X), model="rae", sweep={"alpha": [0, 0.5, 1]})
    member = results.model(alpha=0.5)
    member.save(tmp_path / "model.safetensors")
    np.save(tmp_path / "x.npy", X)
    script = (
        "import sys, numpy, relae_jax;"
        "sys.addaudithook(lambda event, _: event == 'pickle.find_class' and sys.exit('unpickled'));"
        "model = relae_jax.TrainedModel.load('model.safetensors');"
        "numpy.save('codes.npy', model.encode(numpy.load('x.npy')))"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    np.testing.assert_array_equal(np.load(tmp_path / "codes.npy"), member.encode(X))
    assert not np.array_equal(member.encode(X), results.model(alpha=0).encode(X))


def test_other_files_are_refused(model, tmp_path):
    path = tmp_path / "model.safetensors"
    model.save(path)
    path.write_bytes(path.read_bytes()[:-4])
    with pytest.raises(InputError, match="cannot read"):
        relae_jax.load(path)
    for metadata, message in [
        (None, "not a relae-jax model"),
        ({"relae_jax": '{"format_version": 3}'}, "version 3"),
        ({"relae_jax": '{"format_version": 1}'}, "damaged"),
    ]:
        save_file({"weights": X.copy()}, path, metadata)
        with pytest.raises(InputError, match=message):
            relae_jax.load(path)


@pytest.mark.parametrize("name", ["rae", "knn-rae"])
def test_held_out_rows_change_no_fitted_parameter(name):
    frame = pd.DataFrame(X, columns=list("abcde"))
    frame = frame.assign(colour=GENERATOR.choice(["red", "blue"], len(X)), kind=np.arange(len(X)) % 3)
    frame.loc[::9, "b"] = np.nan

    def trained(frame):
        results = train(frame, label="kind", model=name, validation=0.2, keep_best="mse")
        return results.fold(0), results.model()

    def spoilt(rows):
        changed = frame.copy()
        changed.loc[rows, "a"] = 1e12 * GENERATOR.standard_cauchy(len(rows))
        changed.loc[rows, ["b", "c"]] = [-5, np.nan]
        changed.loc[rows, "colour"] = "amber"  # sorts first, so every category gets another code
        return changed

    fold, before = trained(frame)
    other_fold, after = trained(spoilt(fold.held_out.indices))
    assert same(fold.indices(), other_fold.indices()) and same(before.params, after.params)
    codes = {"category": None, "fill": None}
    assert same(before.preprocessor._replace(**codes), after.preprocessor._replace(**codes))
    np.testing.assert_array_equal(before.preprocessor.fill[:5], after.preprocessor.fill[:5])
    for rows in (frame, frame.assign(colour=None), spoilt(frame.index)):
        np.testing.assert_array_equal(before.encode(rows), after.encode(rows))
    assert not same(before.params, trained(spoilt(fold.train.indices[:1]))[1].params)


def test_refit_trains_the_chosen_settings_on_all_rows():
    results = train(Dataset(X), model="rae", folds=2, validation=0.2, sweep={"alpha": [0.1, 0.5]})
    final = refit(results, alpha=0.5, progress=False)
    assert same(final.params, fit(X, model="rae", alpha=0.5).params)
    with pytest.raises(InputError, match="choose by alpha"):
        refit(results)


@pytest.mark.parametrize("stopping", [{"tolerance": 1e30}, {"keep_best": "mse", "validation": 0.2}])
def test_refit_stops_where_the_run_did(stopping):
    rising = {"learning_rate": 30, "warmup_epochs": 20}  # later epochs are worse
    results = train(Dataset(X), epochs=20, **rising, **stopping)
    kept = results.table["kept_epoch"][0]
    assert 0 < kept < 20
    expected = fit(X, epochs=kept, decay_epochs=20, **rising)
    assert same(refit(results, progress=False).params, expected.params)
