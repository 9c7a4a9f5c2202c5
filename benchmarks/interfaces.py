"""Every feature through each interface that users call, on a small and a large input, in seconds.

Run: python benchmarks/interfaces.py. The inputs are made up, and nothing was tuned to them.
Readers are timed by readers.py, baselines by evaluation.py, and the training step by sweeps.py.
"""

import os
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
import tyro
from commands import relae
from sklearn.datasets import make_classification
from timing import print_table

import relae_jax
from relae_jax import RelationalAutoencoder, metrics, reporting
from relae_jax.cli.parsing import run_config
from relae_jax.evaluation.scoring import score_stack

EXAMPLES = Path(__file__).parents[1] / "configs/examples"
STOCK = sorted(relae_jax.models.MODELS.keys() - {"b-ae"})
SIZES = {"400 × 24": (400, 24), "40,000 × 300": (40_000, 300)}
EPOCHS = 3
Times = Iterator[tuple[str, str, float]]
"""The interface, the feature and its seconds."""


def seconds(job: Callable[[], object]) -> float:
    begun = time.perf_counter()
    job()
    return time.perf_counter() - begun


def warm(job: Callable[[], object]) -> float:
    job()
    return seconds(job)


def command_line(table: Path, scratch: Path) -> Times:
    """Whole processes, with an empty cache."""
    data, study, model = (
        ["--data", table, "--label", "class"],
        scratch / "study",
        scratch / "model.safetensors",
    )
    train = ["train", *data, "--epochs", EPOCHS, "--sweep", "alpha=0:0.6:4"]
    commands = {
        "train --dry-run": [*train, "--dry-run"],
        "train, 4 runs": [*train, "--out", study],
        "the same, compiled before": [*train, "--out", scratch / "again"],
        "evaluate --no-report": ["evaluate", study, "--no-report"],
        "evaluate, compiled before": ["evaluate", study],
        "export": ["export", study, "--run", 0, "--out", model],
        "encode to CSV": ["encode", model, table, "--out", scratch / "codes.csv"],
    }
    for name, arguments in commands.items():
        yield "command", name, relae(*arguments).seconds


def library(table: Path, scratch: Path) -> Times:
    """Second calls, except where a row says otherwise."""
    data = relae_jax.load_data(table, label="class")
    yield "API", "load_data, CSV", seconds(lambda: relae_jax.load_data(table, label="class"))
    for name in STOCK:
        job = partial(relae_jax.train, relae_jax.Study(data=data, model=name, epochs=EPOCHS), progress=False)
        first = seconds(job)
        yield "API", f"train {name}", (second := seconds(job))
        yield "compile", name, first - second
    default = partial(relae_jax.train, relae_jax.Study(data=data, epochs=EPOCHS), progress=False)
    yield "API", "train the default", warm(default)
    for path in sorted(EXAMPLES.glob("*.py")):
        if path.stem not in ("own_loop", "masked"):  # the one is no study, and the other is for images
            study = run_config(path)["study"].replace(data=data, epochs=EPOCHS)
            yield "API", f"train {path.name}", warm(partial(relae_jax.train, study, progress=False))
    results = default()
    for metric in (
        name for name, about in metrics.METRICS.items() if {"targets", "posterior"}.isdisjoint(about.needs)
    ):
        yield (
            "API",
            f"score {metric}",
            warm(partial(score_stack, results.stack(0), results.fold(0), [metric])),
        )
    evaluate = partial(relae_jax.evaluate, progress=False)
    evaluate(default())
    yield "API", "evaluate, with baselines", seconds(partial(evaluate, results))
    yield "API", "the same, scored before", seconds(partial(evaluate, results))
    yield "API", "write_report", warm(lambda: reporting.write_report(results, scratch / "report"))
    model, path = results.model(0), scratch / "saved.safetensors"
    yield "API", "encode", warm(lambda: model.encode(data))
    yield "API", "reconstruct", warm(lambda: model.reconstruct(data))
    yield "API", "save and load a model", warm(lambda: (model.save(path), relae_jax.load(path)))


def estimator(table: Path, scratch: Path) -> Times:
    frame, transformer = pd.read_csv(table).drop(columns="class"), RelationalAutoencoder(8, epochs=EPOCHS)
    yield "estimator", "fit a DataFrame", warm(lambda: transformer.fit(frame))
    yield "estimator", "transform", warm(lambda: transformer.transform(frame))
    yield "estimator", "transform one row", warm(lambda: transformer.transform(frame[:1]))
    yield "estimator", "score", warm(lambda: transformer.score(frame))


PARTS = {part.__name__: part for part in (command_line, library, estimator)}


def main(only: tuple[str, ...] = tuple(PARTS)) -> None:
    """Time the named interfaces."""
    rows: dict[tuple[str, str], dict[str, float]] = {}
    with TemporaryDirectory() as folder:
        os.environ["RELAE_CACHE_DIR"] = folder
        for size, (count, width) in SIZES.items():
            scratch = Path(folder, str(count))
            scratch.mkdir()
            x, y = make_classification(count, width, n_informative=12, n_classes=5, random_state=0)
            pd.DataFrame(x.round(4)).add_prefix("x").assign(**{"class": y}).to_csv(
                scratch / "x.csv", index=False
            )
            for name in only:
                for interface, feature, time_taken in PARTS[name](scratch / "x.csv", scratch):
                    rows.setdefault((interface, feature), {})[size] = time_taken
    print_table(
        [{"interface": key[0], "feature": key[1], **row} for key, row in rows.items() if key[0] != "compile"]
    )
    if compiles := [
        {"compiling, first call": key[1], **row} for key, row in rows.items() if key[0] == "compile"
    ]:
        print_table(compiles)


if __name__ == "__main__":
    tyro.cli(main)
