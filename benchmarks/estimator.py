"""The estimator's warm fit against scikit-learn's MLPRegressor, and `relae encode` on a large mapped file.

python benchmarks/estimator.py [--rows 1000000]      # the file takes 3 KB a row of the temporary folder
"""

import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import tyro
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPRegressor
from threadpoolctl import threadpool_limits
from timing import median_seconds, print_table

from relae_jax import RelationalAutoencoder

LATENT, BATCH, COLUMNS = 16, 128, 784


def compare_fits(hidden: int, epochs: int) -> list[dict[str, object]]:
    """The same layers, activations, batch and epochs, in float32 for both. rae adds the Gram term."""
    x = (load_digits().data / 16).astype(np.float32)
    peer = MLPRegressor(
        hidden_layer_sizes=(hidden, LATENT, hidden),
        batch_size=BATCH,
        max_iter=epochs,
        n_iter_no_change=epochs,
        random_state=0,
    )
    shared = {"hidden": hidden, "activation": "relu", "code_activation": "relu"}
    ours = {
        name: RelationalAutoencoder(LATENT, model=name, batch_size=BATCH, epochs=epochs, **shared)
        for name in ("bae", "rae")
    }
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        jobs = {name: partial(estimator.fit, x) for name, estimator in ours.items()}
        fit_peer = partial(peer.fit, x, x)
        seconds = median_seconds(jobs | {"peer": fit_peer, "alone": threadpool_limits.wrap(1)(fit_peer)}, 5)
    seconds["peer"] = min(seconds["peer"], seconds["alone"])  # small products may be quicker on one thread
    return [
        {
            "layers": f"64-{hidden}-{LATENT}-{hidden}-64",
            "epochs": epochs,
            "model": name,
            "fit (s)": seconds[name],
            "MLPRegressor (s)": seconds["peer"],
            "speed-up": seconds["peer"] / seconds[name],
            "target": ">= 2",
            "mse": float(np.mean((estimator.inverse_transform(estimator.transform(x)) - x) ** 2)),
            "MLPRegressor's mse": float(np.mean((peer.predict(x) - x) ** 2)),
        }
        for name, estimator in ours.items()
    ]


def measure(*arguments: object) -> tuple[float, float]:
    """A `relae` command's seconds, start-up included, and its peak memory in GiB besides mapped files."""
    start, peak = time.perf_counter(), 0
    command = [Path(sys.executable).with_name("relae"), *map(str, arguments)]
    process = psutil.Popen(command, stdout=subprocess.DEVNULL)
    while process.poll() is None:
        memory = process.memory_info()
        peak = max(peak, memory.rss - getattr(memory, "shared", 0))
        time.sleep(0.02)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return time.perf_counter() - start, peak / 2**30


def encode_large(rows: int, folder: Path) -> list[dict[str, object]]:
    block = np.random.default_rng(0).random((1000, COLUMNS), np.float32)
    RelationalAutoencoder(LATENT, hidden=256, epochs=1).fit(block).save(folder / "model.safetensors")
    figures = {}
    for count in (rows // 10, rows):
        x = np.lib.format.open_memmap(folder / "x.npy", "w+", np.float32, (count, COLUMNS))
        for start in range(0, count, len(block)):
            x[start : start + len(block)] = block[: count - start]
        x.flush()
        for ending in (".npy", ".parquet", ".csv"):
            paths = folder / "model.safetensors", folder / "x.npy", "--out", folder / f"features{ending}"
            figures[ending, count] = measure("encode", *paths)
    return [
        {
            f"encode {rows:,} × {COLUMNS} to": ending,
            "seconds": seconds,
            "memory (GiB)": memory,
            "memory target": "<= 4",
            "time over a tenth's": seconds / figures[ending, rows // 10][0],
            "time target": "<= 11",
        }
        for (ending, count), (seconds, memory) in figures.items()
        if count == rows
    ]


def main(rows: int = 1_000_000) -> None:
    """`rows` is the length of the file to encode; 0 leaves that part out."""
    print_table([row for size in ((256, 20), (256, 100)) for row in compare_fits(*size)])
    if rows:
        with tempfile.TemporaryDirectory() as folder:
            print_table(encode_large(rows, Path(folder)))


if __name__ == "__main__":
    tyro.cli(main)
