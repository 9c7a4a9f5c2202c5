"""The quality of the features of configs/best, beside their targets and peers.

    python benchmarks/features.py [--only tables mnist_dense] [--fashion FOLDER] [--cifar FOLDER]

Every figure is taken on test rows, with no labels in training. An accelerator runs the configs as they
are, with three seeds. A CPU adds no seeds, and runs the convolutional ones at `CPU_SIZES`.
"""

import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np
import tyro
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from timing import print_table

from relae_jax import RelationalAutoencoder, Study, load_data, train
from relae_jax.cli.parsing import run_config
from relae_jax.evaluation.baselines import score_baseline
from relae_jax.evaluation.neighbourhoods import recall_at_k
from relae_jax.evaluation.scoring import score_stack

Row = dict[str, object]
CONFIGS = Path(__file__).parents[1] / "configs" / "best"
METRICS = ("error", "mse", "recall_at_10")
PROBE = make_pipeline(StandardScaler(), LogisticRegression(max_iter=2000))

TARGETS = {
    "mnist": "error <= 0.9",
    "mnist_dense": "error <= 1.5",
    "mnist_generic": "error <= 3.0",
    "mnist_balanced": "error < UMAP's, recall >= 0.60, mse < PCA's / 2",
    "fashion_mnist": "error <= 13",
    "cifar10": "error <= 40",
    "ablation": "",
}
CPU_SIZES: dict[str, dict[str, Any]] = {
    "mnist": {"hidden": (32, 64, 128, 192), "batch_size": 128, "epochs": 26},
    "fashion_mnist": {"hidden": (24, 48, 96, 192), "batch_size": 128, "epochs": 48},
    "cifar10": {"hidden": (24, 48, 96, 192), "batch_size": 128, "epochs": 35},
}


def read_study(name: str) -> Study:
    return run_config(CONFIGS / f"{name}.py")["study"]


def image_scores(name: str, data: str | None) -> list[Row]:
    """A row for each model of the config, averaged over seeds, and one for PCA."""
    study = read_study(name).replace(data=data) if data else read_study(name)
    if jax.default_backend() == "cpu":
        study = study.replace(**CPU_SIZES.get(name, {}))
    else:
        study = study.replace(sweep={"seed": range(3)})
    start = time.process_time()
    results = train(study, progress=False)
    minutes = (time.process_time() - start) / 60
    table = results.table.copy()
    for fold, stack, runs in results.stacks():
        for metric, values in score_stack(stack, fold, METRICS, ("held_out",)).items():
            for members, value in zip(runs, values, strict=True):
                table.loc[members, metric] = value
    rows = [
        {"config": name, "model": model, "seeds": len(runs), **_scores(runs[list(METRICS)].mean())}
        | ({"error sd": 100 * runs["error"].std()} if len(runs) > 1 else {})
        for model, runs in table.groupby("model", sort=False)
    ]
    rows[0] |= {"target": TARGETS[name], "config's core-minutes": minutes}
    pca = score_baseline("pca", results.fold(0), study.settings["latent"], METRICS)
    return [*rows, {"config": name, "model": "PCA", **_scores(pca)}]


def _scores(scores: Any) -> Row:
    error, mse, recall = (scores[metric] for metric in METRICS)
    return {"error %": f"{100 * error:.2f}", "mse": f"{mse:.4f}", "recall@10": f"{recall:.3f}"}


def race_with_umap() -> list[Row]:
    """mnist_fast.py against UMAP at its defaults, on all cores. Both compile in their first call."""
    from umap import UMAP

    data = load_data("mnist")
    assert data.test is not None
    study = read_study("mnist_fast").replace(data=data)
    x, x_test = (np.asarray(part.x).reshape(len(part), -1) for part in (data, data.test))

    def ours() -> tuple[np.ndarray, np.ndarray]:
        model = train(study, progress=False).model(0)
        return model.encode(x), model.encode(x_test)

    def peer() -> tuple[np.ndarray, np.ndarray]:
        umap = UMAP(n_components=study.settings["latent"])
        return umap.fit_transform(x), umap.transform(x_test)

    rows: list[Row] = []
    jax.config.update("jax_enable_compilation_cache", False)
    for name, fit_and_encode in {"mnist_fast": ours, "UMAP": peer}.items():
        seconds = {}
        for call in ("first call (s)", "second call (s)"):
            start = time.perf_counter()
            codes, test_codes = fit_and_encode()
            seconds[call] = time.perf_counter() - start
        error = 1 - clone(PROBE).fit(codes, data.y).score(test_codes, data.test.y)
        recall = recall_at_k(x_test[:2000], test_codes[:2000])
        rows.append({"method": name, "error %": f"{100 * error:.2f}", "recall@10": recall, **seconds})
    jax.config.update("jax_enable_compilation_cache", True)
    return [rows[0] | {"target": "UMAP's error in half its time"}, rows[1]]


def table_accuracies() -> list[Row]:
    """Five stratified folds of each table, with mean imputation and min-max scaling fitted in each."""
    folds, found = StratifiedKFold(5, shuffle=True, random_state=0), {}
    for name in read_study("tables").sweep["data"]:
        data = load_data(name)
        latent = min(16, data.x.shape[1] // 2)
        reducers = RelationalAutoencoder(latent), PCA(latent, random_state=0), "passthrough"
        pipelines = [make_pipeline(SimpleImputer(), MinMaxScaler(), step, PROBE) for step in reducers]
        found[name] = [
            100 * cross_val_score(p, data.x, data.y, cv=folds, error_score="raise").mean() for p in pipelines
        ]
    found["mean"] = list(np.mean(list(found.values()), axis=0))
    return [
        {
            "table": name,
            "default estimator": f"{ours:.2f}",
            "PCA": f"{pca:.2f}",
            "all columns": f"{raw:.2f}",
            "over PCA": f"{ours - pca:+.3f}",
            "target": ">= 85.3, above both" if name == "mean" else "over PCA >= -2",
        }
        for name, (ours, pca, raw) in found.items()
    ]


def main(only: tuple[str, ...] = (), fashion: str | None = None, cifar: str | None = None) -> None:
    """Print each figure beside its target.

    Args:
        only: Some of: tables, mnist_fast, mnist_balanced, mnist_generic, mnist_dense, mnist, fashion_mnist,
            cifar10, ablation.
        fashion: Where Fashion-MNIST is, in place of the named set.
        cifar: The same for CIFAR-10.
    """
    places = {"fashion_mnist": fashion, "cifar10": cifar}
    parts: dict[str, Callable[[], list[Row]]] = {"tables": table_accuracies, "mnist_fast": race_with_umap}
    parts |= {name: partial(image_scores, name, places.get(name)) for name in TARGETS}
    if unknown := set(only) - parts.keys():
        raise SystemExit(f"{unknown.pop()} is not one of {', '.join(parts)}")
    warnings.filterwarnings("ignore", "The least populated class")  # arrhythmia has classes of two rows
    warnings.filterwarnings("ignore", "compatibility_layout")  # a later UMAP will change a default
    for name in only or parts:
        print_table(parts[name]())


if __name__ == "__main__":
    tyro.cli(main)
