"""Large data, many runs, kills, checkpoints, halving and start-up, each beside its target.

Run: python benchmarks/scale.py [--only kills halving]. It needs MNIST, and 4 GB of scratch space.
"""

import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest import mock

import numpy as np
import tyro
from commands import relae, start
from timing import print_table

import relae_jax
from relae_jax.storage import checkpoints
from relae_jax.training.chunk import Chunk
from relae_jax.training.loop import GroupTrainer

Figures = Iterator[tuple[str, object, str]]
"""What was measured, the figure, and its target."""

SHALLOW = ["--model", "rae", "--hidden", "--latent", 64]
MNIST = relae_jax.Study(data="mnist", model="rae", hidden=(), latent=64)


def start_up(scratch: Path) -> Figures:
    yield "train.py --help, s", min(relae("train", "--help").seconds for _ in range(3)), "< 1"
    with mock.patch.dict(os.environ, RELAE_CACHE_DIR=str(scratch / "empty")):
        costs = relae("train", "--out", scratch / "first"), relae("evaluate", scratch / "first")
    yield "the README's first example, nothing cached, s", sum(cost.seconds for cost in costs), "< 30"


def main_job(scratch: Path) -> Figures:
    flags = ["--data", "mnist", *SHALLOW, "--epochs", 10, "--folds", 2, "--sweep", "alpha=0:1:11"]
    with mock.patch.dict(os.environ, RELAE_CACHE_DIR=str(scratch / "empty")):
        yield (
            "training 22 MNIST runs for 10 epochs, s",
            relae("train", *flags, "--out", scratch / "a").seconds,
            "",
        )
        yield (
            "evaluating them, with baselines and report, s",
            relae("evaluate", scratch / "a").seconds,
            "< 60",
        )
    runs = relae_jax.load(scratch / "a").table.query("model == 'rae' and alpha <= 0.8")
    yield "their worst held-out MSE for α ≤ 0.8", runs["mse"].max(), "< 0.025"


def rows(scratch: Path) -> Figures:
    random, seconds = np.random.default_rng(0), {}
    centres = random.random((10, 784), np.float32)
    for count in (100_000, 1_000_000):
        path, labels, out = scratch / f"{count}.npy", scratch / "labels.npy", scratch / f"rows{count}"
        x, y = (
            np.lib.format.open_memmap(path, "w+", np.float32, (count, 784)),
            random.integers(10, size=count),
        )
        for first in range(0, count, 10_000):
            x[first : first + 10_000] = centres[y[first : first + 10_000]] + 10 * random.random(
                (10_000, 784), "f"
            )
        x.flush()
        np.save(labels, y)
        costs = {
            "train": relae(
                "train", "--data", path, "--labels", labels, *SHALLOW, "--epochs", 2, "--out", out
            ),
            "evaluate": relae("evaluate", out),
            "encode": relae("encode", out, path, "--out", scratch / f"codes{count}.npy"),
        }
        seconds[count] = {name: cost.seconds for name, cost in costs.items()}
        path.unlink()
    for name, cost in costs.items():
        yield f"{name} 1,000,000 × 784: s", cost.seconds, ""
        yield f"{name}: GiB besides the mapped file", cost.gibibytes, "< 4"
        yield f"{name}: time over that of 100,000 rows", cost.seconds / seconds[100_000][name], "≤ 11"


def runs(scratch: Path) -> Figures:
    flags = ["--data", "mnist", *SHALLOW, "--epochs", 1]
    few, many = (
        relae("train", *flags, "--sweep", f"alpha=0:1:{n}", "--out", scratch / str(n)) for n in (20, 200)
    )
    yield "training 200 runs, time over that of 20", many.seconds / few.seconds, "≤ 11"


def kills(scratch: Path) -> Figures:
    """Half of the kills come at a random moment after start-up, and half as a save begins."""
    flags = [
        "train",
        "--hidden",
        32,
        "--epochs",
        400,
        "--sweep",
        "alpha=0:0.8:4",
        "--checkpoint-seconds",
        0.02,
    ]
    random, folder, mid_save = np.random.default_rng(0), scratch / "broken/groups/0/checkpoints", 0
    for kill in range(20):
        known, process = set(folder.glob("*")), start(*flags, "--out", scratch / "broken")
        while process.poll() is None and not set(folder.glob("*")) - known:
            time.sleep(0.002)
        time.sleep(random.uniform(0, 0.4))
        while kill % 2 and process.poll() is None and not any(folder.glob("*tmp*")):
            time.sleep(0.001)
        assert process.poll() is None, "training ended before it could be killed"
        process.kill()
        process.wait()
        mid_save += any(folder.glob("*tmp*"))
    states = []
    for name in ("broken", "whole"):
        relae(*flags[:-2], "--out", scratch / name)
        states.append(checkpoints.restore(scratch / name / "groups/0/checkpoints", print)[0])
    same = all(np.array_equal(states[0][name], array) for name, array in states[1].items())
    yield f"20 kills ({mid_save} in mid-save) end in the unbroken state, bit for bit", same, "True"


def checkpoint_share(scratch: Path) -> Figures:
    spent: list[float] = []

    def timed(method: Callable[..., None]) -> Callable[..., None]:
        def wrapper(*arguments: Any, **options: Any) -> None:
            begun = time.perf_counter()
            method(*arguments, **options)
            spent.append(time.perf_counter() - begun)

        return wrapper

    with (
        mock.patch.object(GroupTrainer, "save", timed(GroupTrainer.save)),
        mock.patch.object(Chunk, "write_back", timed(Chunk.write_back)),
    ):
        begun = time.perf_counter()
        relae_jax.train(
            MNIST.replace(epochs=15, sweep={"alpha": "0:1:11"}), scratch / "share", progress=False
        )
    yield f"time in {len(spent) // 2} checkpoints, %", 100 * sum(spent) / (time.perf_counter() - begun), "< 3"


def halving(scratch: Path) -> Figures:
    study, outcomes = MNIST.replace(epochs=12, validation=0.1, sweep={"alpha": "0:1:51"}), []
    for halve_at in ((1, 2, 3, 4), ()):
        begun = time.perf_counter()
        results = relae_jax.train(study.replace(halve_at=halve_at), progress=False)
        seconds = time.perf_counter() - begun
        outcomes.append((seconds, relae_jax.evaluate(results, progress=False).best("mse")["mse"].item()))
    (quick, found), (slow, best) = outcomes
    yield f"halving 51 α: share of the full sweep's {slow:.0f} s", quick / slow, "≤ 0.333"
    yield "halving 51 α: held-out MSE above the full sweep's pick, %", 100 * (found / best - 1), "≤ 1"


PARTS = {part.__name__: part for part in (start_up, main_job, rows, runs, kills, checkpoint_share, halving)}


def main(only: tuple[str, ...] = tuple(PARTS)) -> None:
    """Measure the named parts."""
    for name in only:
        with TemporaryDirectory() as scratch:
            figures = PARTS[name](Path(scratch))
            print_table(
                [{name: what, "measured": value, "target": target} for what, value, target in figures]
            )


if __name__ == "__main__":
    tyro.cli(main)
