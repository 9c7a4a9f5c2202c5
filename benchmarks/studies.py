"""What growing, validation curves and the sampled tuner cost, each beside its target.

Run: python benchmarks/studies.py [--only growth validation tuner]. The tuner needs `pip install optuna`.
"""

import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np
import tyro
from timing import median_seconds, print_table

import relae_jax
from relae_jax import RelationalAutoencoder, Study

Row = dict[str, object]
RANGES = {"learning_rate": (1e-4, 3e-2, True), "noise": (0.0, 1.0, False), "weight_decay": (1e-7, 1e-2, True)}
"""Each setting's ends, and whether its scale is logarithmic."""
TUNED = {"digits": (192, (3, 6, 12, 24, 48)), "isolet": (24, (1, 2, 3, 4, 6))}
"""The epochs, and those at which runs are halved."""
TRIALS = 40


def cold_seconds(job: Callable[[], Any]) -> tuple[float, Any]:
    """The time and the result of a job that has to compile all that it needs."""
    jax.clear_caches()
    start = time.perf_counter()
    result = job()
    return time.perf_counter() - start, result


def growth() -> list[Row]:
    study = Study(data="digits", model="rae", epochs=100)
    alphas = np.linspace(0, 0.9, 55)

    def train(values: np.ndarray, out: Path) -> float:
        return cold_seconds(
            lambda: relae_jax.train(study.replace(sweep={"alpha": values}), out, progress=False)
        )[0]

    with tempfile.TemporaryDirectory() as scratch:
        fifty = train(alphas[:50], Path(scratch, "grown"))
        grown, five = train(alphas, Path(scratch, "grown")), train(alphas[50:], Path(scratch, "five"))
    return [
        {
            "50 runs, s": fifty,
            "growing by 5, s": grown,
            "5 runs, s": five,
            "ratio": grown / five,
            "target": "about 1",
        }
    ]


def validation() -> list[Row]:
    """The same training rows with and without curves; they are left out by giving the trainer no batches."""
    from unittest.mock import patch

    from relae_jax.training.batches import Batches

    rows: list[Row] = []
    for data, share, epochs in (("digits", 0.2, 100), ("isolet", 0.1, 8)):
        study = Study(data=relae_jax.load_data(data), model="rae", validation=share, epochs=epochs)
        study = study.replace(sweep={"alpha": "0:0.9:8"})

        def with_curves(study: Study = study) -> None:
            relae_jax.train(study, progress=False)

        times = median_seconds(
            {"with": with_curves, "without": patch.object(Batches, "_validation", None)(with_curves)}, 3
        )
        rows.append(
            {
                "data": data,
                **times,
                "added, %": 100 * (times["with"] / times["without"] - 1),
                "target": "< 10",
            }
        )
    return rows


def tuner_race(name: str, seed: int) -> tuple[float, float, float, float]:
    """Seconds and validation MSE: ours, then Optuna's. Both train on the same rows, and are scored alike."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    data, (epochs, halvings) = relae_jax.load_data(name), TUNED[name]
    fixed: dict[str, Any] = {"model": "dae+weight-decay", "epochs": epochs}
    ranges = {axis: f"{low}:{high}{':log' if log else ''}" for axis, (low, high, log) in RANGES.items()}
    study = Study(
        data=data,
        seed=seed,
        validation=0.2,
        latent=16,
        halve_at=halvings,
        sweep=ranges,
        samples=TRIALS,
        **fixed,
    )

    def ours() -> tuple[Any, float]:
        results = relae_jax.train(study, progress=False)
        fold, finished = results.fold(0), results.table.query("status == 'done'")["run"]
        return fold, min(
            results.model(run).errors(data.x[fold.validation.indices]).mean() for run in finished
        )

    our_seconds, (fold, our_mse) = cold_seconds(ours)
    x, x_validation = data.x[fold.train.indices], data.x[fold.validation.indices]

    def trial(asked: Any) -> float:
        chosen = {
            axis: asked.suggest_float(axis, low, high, log=log) for axis, (low, high, log) in RANGES.items()
        }
        return -RelationalAutoencoder(16, random_state=seed, **fixed, **chosen).fit(x).score(x_validation)

    search = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))
    peer_seconds, _ = cold_seconds(lambda: search.optimize(trial, n_trials=TRIALS))
    return our_seconds, float(our_mse), peer_seconds, search.best_value


def tuner(seeds: int = 3) -> list[Row]:
    rows: list[Row] = []
    for name in TUNED:
        ours, our_mse, peer, peer_mse = map(
            statistics.mean, zip(*(tuner_race(name, s) for s in range(seeds)), strict=True)
        )
        rows.append(
            {"data": name, "ours, s": ours, "Optuna, s": peer, "share (target 0.2)": ours / peer}
            | {
                "our MSE": f"{our_mse:.5f}",
                "Optuna's": f"{peer_mse:.5f}",
                "% above (target 1)": 100 * (our_mse / peer_mse - 1),
            }
        )
    return rows


def main(only: tuple[str, ...] = ("growth", "validation", "tuner")) -> None:
    """Print each figure beside its target."""
    for name in only:
        print_table({"growth": growth, "validation": validation, "tuner": tuner}[name]())


if __name__ == "__main__":
    tyro.cli(main)
