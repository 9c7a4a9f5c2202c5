"""Evaluation: a whole MNIST study, the probe beside scikit-learn's, the neighbour graph, the baselines.

Run: python benchmarks/evaluation.py [study] [probe] [graph] [baselines]. The default is all four.
MNIST and ISOLET are looked for under RELAE_DATA_DIR, or downloaded. Times include compilation unless stated.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np
from timing import print_table

from relae_jax.api import train
from relae_jax.data.folds import Fold, make_folds
from relae_jax.data.loading import load_data
from relae_jax.evaluation.baselines import BASELINES, fit_baseline, score_baseline
from relae_jax.evaluation.probe import fit_softmax
from relae_jax.neighbours import nearest, neighbour_graph
from relae_jax.study.study import Study

T = TypeVar("T")
Table = list[dict[str, object]]


def timed(job: Callable[[], T]) -> tuple[float, T]:
    start = time.perf_counter()
    result = job()
    return time.perf_counter() - start, result


def first_fold(name: str) -> Fold:
    return make_folds(load_data(name), folds=None, validation=0, seed=0, scaling="auto")[0]


def study() -> Table:
    """The main job's 22 runs, with the default baselines and the report, from an empty compilation cache."""
    settings = {"model": "rae", "hidden": (), "latent": 64, "epochs": 10, "folds": 2}
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as cache:
        train(Study(data="mnist", sweep={"alpha": "0:1:11"}, **settings), folder, progress=False)
        command = [sys.executable, str(Path(__file__).parents[1] / "evaluate.py"), folder]
        cold = os.environ | {"JAX_COMPILATION_CACHE_DIR": cache}
        calls = {"first": [], "again": [], "again, with one more metric": ["--metrics", "triplets"]}
        run = partial(subprocess.run, env=cold, check=True, capture_output=True)
        return [
            {"evaluate 22 MNIST runs": name, "seconds": timed(partial(run, command + flags))[0]}
            for name, flags in calls.items()
        ]


def probe() -> Table:
    """Both solvers minimize one objective. scikit-learn's runs until its default tolerance is met."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    fold, rows = first_fold("mnist"), []
    stack = train(Study(data="mnist", model="bae", hidden=(), latent=64, epochs=3), progress=False).stack(0)
    encoders = {
        "64 codes": lambda x: np.asarray(stack.encode(x)),
        "784 pixels": fit_baseline("raw", fold, 1).encode,
    }
    y, held_out_y = np.asarray(fold.train.y), fold.held_out.y
    for name, encode in encoders.items():
        codes, held_out = encode(fold.train.features()), encode(fold.held_out.features())
        first, _ = timed(partial(fit_softmax, codes, y))
        seconds, ours = timed(partial(fit_softmax, codes, y))
        peer = make_pipeline(StandardScaler(), LogisticRegression(max_iter=10_000))
        peer_seconds, _ = timed(partial(peer.fit, codes[0], y))
        rows.append(
            {
                "probe on 60,000 x": name,
                "first call, s": first,
                "later calls, s": seconds,
                "scikit-learn, s": peer_seconds,
                "error, %": 100 * float(np.mean(ours(held_out)[0].argmax(axis=1) != held_out_y)),
                "scikit-learn's, %": 100 * (1 - peer.score(held_out[0], held_out_y)),
                "target": "within 0.3",
            }
        )
    return rows


def graph() -> Table:
    """Recall is that of the first 2,000 rows' 5 neighbours, against the exact search."""
    everything, rows = first_fold("mnist").train, []
    for count in (15_000, 60_000):
        some = replace(everything, indices=everything.indices[:count])
        seconds, found = timed(partial(neighbour_graph, some, 5, 0))
        x = some.features()
        exact = nearest(x[:2000], x, 5, metric="cosine", exclude_self=True)
        recall = float((found[:2000, :, None] == exact[:, None]).any(axis=2).mean())
        rows.append(
            {"graph of MNIST rows": count, "seconds": seconds, "recall": recall, "target": "above 0.97"}
        )
    return rows


def baselines() -> Table:
    fold, rows = first_fold("isolet"), []
    for name, baseline in BASELINES.items():
        if baseline.is_installed:
            seconds, scores = timed(partial(score_baseline, name, fold, 30))
            rows.append({"ISOLET, 30 units": name, "seconds": seconds, "error, %": 100 * scores["error"]})
    return rows


PARTS = {part.__name__: part for part in (study, probe, graph, baselines)}


def main(*parts: str) -> None:
    for name in parts or PARTS:
        print_table(PARTS[name]())


if __name__ == "__main__":
    main(*sys.argv[1:])
