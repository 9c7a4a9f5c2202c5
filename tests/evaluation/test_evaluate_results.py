from types import SimpleNamespace

import pandas as pd
import pytest

from relae_jax import Dataset, Study, train
from relae_jax.errors import InputError
from relae_jax.evaluation.scoring import score_stack
from relae_jax.evaluation.study import evaluate_results


@pytest.fixture
def results(linear_stack, digits_fold):
    """Four runs on one fold. Rows 0 and 3 differ in a setting that their model ignores."""
    table = pd.DataFrame(
        {"run": range(4), "data": "digits", "model": "rae", "seed": 0, "fold": 0, "latent": 8}
    )
    table = table.assign(
        epochs=5, status=["done", "diverged", "dropped", "done"], uses_labels=[True, False] * 2
    )
    stacks = [(digits_fold, linear_stack(3), [[0, 3], [1], [2]])]
    return SimpleNamespace(table=table, stacks=lambda: stacks, fold=lambda run: digits_fold)


def test_runs_and_baselines(results, linear_stack, digits_fold):
    table = evaluate_results(results, baselines=["issml"], metrics=["margin"], progress=False)
    assert table["model"].tolist() == ["rae"] * 4 + ["majority", "raw", "pca", "issml"]
    errors = score_stack(linear_stack(3), digits_fold, "error")["error"]
    assert table["error"][[0, 3, 2]].tolist() == errors[[0, 0, 2]].tolist()
    assert table.loc[1, "mse":].isna().all() and table.loc[0, "mse":].notna().all()
    assert {"margin", "val_margin", "val_auc"} <= set(table) and "r2" not in table
    assert table["run"].isna().tolist() == [False] * 4 + [True] * 4
    assert table["uses_labels"].tolist() == [True, False, True, False, False, False, False, True]
    assert table["our_reading"].tolist() == [False] * 7 + [True]
    assert table.loc[5, "recall_at_10"] == 1 and table.loc[5, "error"] < table.loc[6, "error"]
    assert table.to_csv(index=False).splitlines()[1].startswith("0,digits,rae,0,0,8,5,done,")

    results.table = table
    again = evaluate_results(results, progress=False)
    assert len(again) == 7 and "margin" not in again
    pd.testing.assert_series_equal(again["error"], table["error"][:7])


def test_a_trained_study_gets_baselines_for_each_scaling_and_code_size(digits):
    sweep = {"scaling": ["minmax", "none"], "latent": [4, 8]}
    study = Study(
        data=Dataset(*digits, "classification"),
        model="bae",
        hidden=(),
        epochs=1,
        validation=0.25,
        sweep=sweep,
    )
    table = evaluate_results(train(study, progress=False), progress=False)
    assert table.loc[:3, "mse":].notna().all(axis=None)
    pca = table[table["model"] == "pca"].set_index(["scaling", "latent"])["mse"]
    assert len(pca) == 4 and pca["minmax", 8] < pca["minmax", 4] < pca["none", 8] < pca["none", 4]


@pytest.mark.parametrize("request_", [{"metrics": ["eror"]}, {"baselines": ["isomapp"]}])
def test_unknown_names_are_refused_before_any_work(request_):
    with pytest.raises(InputError, match="did you mean"):
        evaluate_results(None, **request_)
