import itertools
from types import SimpleNamespace

import pandas as pd
import pytest
from sklearn.datasets import load_wine

import relae_jax

FILE = "=w$ne_^$<i>&.csv"
CLASSES = ["<script>alert(1)</script>", "$a_^$", "_under"]


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """A real study whose names are full of markup, and half of whose runs diverge."""
    folder, wine = tmp_path_factory.mktemp("report"), load_wine(as_frame=True)
    table = wine.data.rename(columns={"ash": r"$\frac{ash$ <b>", "hue": "色相"})
    table.assign(kind=[CLASSES[number] for number in wine.target]).to_csv(folder / FILE, index=False)
    sweep = {"alpha": [0, 0.5], "learning_rate": [0.01, 1e30]}
    study = relae_jax.Study(
        data=str(folder / FILE), label="kind", hidden=[], epochs=30, folds=2, validation=0.2, sweep=sweep
    )
    results = relae_jax.train(study, folder / "study", progress=False)
    return relae_jax.evaluate(results, report=False, progress=False)


@pytest.fixture
def made_up():
    """Results with no networks behind them. `scores` maps a row to its columns; bae ignores every axis."""

    def make(scores, folds=3, data=("d",), model=("rae",), **axes):
        shared = {"seed": 0, "folds": folds, "validation": 0.0, "latent": 2, "status": "done"}
        shared |= {"epochs_trained": 1, "uses_labels": False, "our_reading": False}
        rows, members = [], {}
        for name, kind, *values, fold in itertools.product(data, model, *axes.values(), range(folds)):
            members.setdefault((name, kind, fold, *(values if kind != "bae" else ())), []).append(len(rows))
            swept = dict(zip(axes, values, strict=True))
            rows.append({"run": len(rows), "data": name, "model": kind, "fold": fold, **shared, **swept})
        for name, kind, fold in itertools.product(data, ("majority", "raw", "pca"), range(folds)):
            rows.append({"data": name, "model": kind, "fold": fold, **shared})
        table = pd.DataFrame(row | scores(SimpleNamespace(**dict.fromkeys(axes, 0) | row)) for row in rows)
        return SimpleNamespace(
            table=table.astype({"run": "Int64"}),
            axes=["data", "model", *axes],
            manifest={"groups": [{"runs": list(members.values())}], "settings": {}, "settings_by_run": axes},
        )

    return make
