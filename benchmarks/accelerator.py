"""The first ten minutes on a GPU or TPU: five stages, each in a process of its own with a time limit.

Run: python benchmarks/accelerator.py [--data MNIST_FOLDER] [--out accelerator.md]. It uses no network. The
table is written as it goes, so a stage that fails or runs out of time costs only its own rows.
"""

import json
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Any

import numpy as np
import psutil
import tyro
from commands import RELAE, relae

ROOT = Path(__file__).parents[1]
MARK = "figure: "
Figures = Iterator[tuple[str, object, object]]
"""What was measured, the figure, and its target."""


def main_job(data: str, scratch: Path, tiny: bool) -> Figures:
    import pandas as pd

    flags = ["--data", data, "--model", "rae", "--hidden", "--latent", "64", "--folds", "2"]
    flags += ["--epochs", "1" if tiny else "10"]
    here, on_cpu = scratch / "main", scratch / "cpu"
    yield "train 22 runs, s", relae("train", *flags, "--sweep", "alpha=0:1:11", "--out", here).seconds, ""
    yield "evaluate them, s", relae("evaluate", here, *["--no-report"] * tiny).seconds, ""
    for command in (
        ["train", *flags, "--precision", "float32", "--sweep", "alpha=0,0.5", "--out", str(on_cpu)],
        ["evaluate", str(on_cpu), "--no-report"],
    ):
        subprocess.run([*RELAE, *command], env=os.environ | {"JAX_PLATFORMS": "cpu"}, check=True)
    ours, theirs = (pd.read_csv(folder / "results.csv").query("model == 'rae'") for folder in (here, on_cpu))
    both = ours.merge(theirs, on=["alpha", "fold"])
    yield "MSE against the CPU's, worst %", 100 * (both["mse_x"] / both["mse_y"] - 1).abs().max(), "< 1"
    yield (
        "error against the CPU's, worst points",
        100 * (both["error_x"] - both["error_y"]).abs().max(),
        "< 0.2",
    )


def kernel_tests(data: str, scratch: Path, tiny: bool) -> Figures:
    chosen = "exact_in_float32" if tiny else "not interpreted and not lowers"
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "tests/kernels", "-k", chosen]
    finished = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True)
    yield "pytest tests/kernels", finished.stdout.strip().splitlines()[-1], "none skipped on a Hopper GPU"


def sweeps(data: str, scratch: Path, tiny: bool) -> Figures:
    from sweeps import TARGETS, contestants, measure
    from workloads import WORKLOADS

    names = ["table"] if tiny else ["shallow", "deep"]
    workloads = {name: replace(WORKLOADS[name], runs=2) if tiny else WORKLOADS[name] for name in names}
    jobs = {name: contestants(workload, variants=True, tiny=tiny) for name, workload in workloads.items()}
    times: dict[str, dict[str, float]] = {name: {} for name in names}
    for is_torch in (False, True):  # PyTorch last: its compiler may take the rest of the time
        for name in names:
            for label, job in jobs[name].items():
                if label.startswith("torch") == is_torch:
                    times[name] |= measure({label: job}, rounds=1 if tiny else 2)
                    yield f"{name}: {label}, µs a run and step", times[name][label], ""
    for name in names:
        best = min(value for label, value in times[name].items() if not label.startswith("ours"))
        yield f"{name}: best peer / ours", best / times[name]["ours"], TARGETS.get(name, "")


def loss_functions(data: str, scratch: Path, tiny: bool) -> Figures:
    import gram
    import wasserstein

    from relae_jax.host.device import policy

    row = wasserstein.measure(wasserstein.random_rows(4 if tiny else 784))
    peer_error: Any = row["eigh's"]
    yield "Wasserstein: speed-up over eigh", row["speed-up"], "≥ 1.5"
    yield "Wasserstein: our worst error", row["our worst error"], f"≤ {peer_error / 100:.2g}"
    for name, (rows, *case) in (gram.CPU_CASES if policy().on_cpu else gram.GPU_CASES).items():
        rows = 256 if tiny else rows
        size = gram.memory(name, rows, *case[:2], gram.THRESHOLD)
        yield f"Gram, {name}: temporaries, GiB", size["temporaries, GiB"], size["target"]
        row = gram.speed(name, rows, *case)
        yield f"Gram, {name}: speed-up over dense autodiff", row["speed-up"], row["target"]


def figure_3(data: str, scratch: Path, tiny: bool) -> Figures:
    import pandas as pd

    out, config = scratch / "figure_3", ROOT / "configs/relational/alpha_mnist.py"
    smaller = ["--epochs", 1, "--folds", 2, "--sweep", "alpha=0,0.5", "model=rae"] if tiny else []
    yield "train, s", relae("train", config, "--data", data, "--out", out, *smaller).seconds, "< 80"
    yield "evaluate, s", relae("evaluate", out, *["--no-report"] * tiny).seconds, "< 45"
    runs = pd.read_csv(out / "results.csv").query("model == 'rae'")
    yield "RAE runs that diverged", int((runs["status"] == "diverged").sum()), 0
    yield "the α with the least MSE", runs.groupby("alpha")["mse"].mean().idxmin(), ""


STAGES: dict[str, tuple[Callable[[str, Path, bool], Figures], int]] = {
    "main job": (main_job, 80),
    "kernel": (kernel_tests, 80),
    "sweeps": (sweeps, 160),
    "losses": (loss_functions, 45),
    "Fig. 3": (figure_3, 165),
}
"""Each stage, and its seconds. They add up to under nine minutes."""


def run_stage(name: str, arguments: list[str], seconds: float) -> Figures:
    """The stage's figures as they come, and then how it ended."""
    command, start = [sys.executable, __file__, "--stage", name, *arguments], time.monotonic()
    with TemporaryFile("w+") as errors:
        process = psutil.Popen(command, stdout=subprocess.PIPE, stderr=errors, text=True)

        def stop() -> None:
            with suppress(psutil.NoSuchProcess):
                for each in (*process.children(recursive=True), process):
                    each.kill()

        timer = threading.Timer(seconds, stop)
        timer.start()
        yield from (json.loads(line.removeprefix(MARK)) for line in process.stdout if line.startswith(MARK))
        status, spent = process.wait(), time.monotonic() - start
        timer.cancel()
        errors.seek(0)
        cause = (
            "out of time" if spent >= seconds else (errors.read().strip().splitlines() or ["no message"])[-1]
        )
    yield f"FAILED: {cause[:200]}" if status else "the whole stage, s", spent, f"< {seconds:g}"


def made_up_images(path: Path, count: int) -> str:
    """As many images as MNIST has, with ten classes. Times hold for MNIST; scores do not."""
    random = np.random.default_rng(0)
    y, strokes = random.integers(10, size=count), (random.random((40, 784), "f") < 0.04).astype("f")
    x = (random.random((count, 40), "f") ** 4 + np.eye(10, 40, dtype="f")[y]) @ strokes
    np.savez(path, x=(255 * x.clip(0, 1)).astype(np.uint8).reshape(-1, 28, 28), y=y)
    return str(path)


def main(
    data: str | None = None,
    out: Path = Path("accelerator.md"),
    only: tuple[str, ...] = tuple(STAGES),
    patience: float = 1.0,
    tiny: bool = False,
) -> None:
    """Run the stages in order, and exit with 1 if any failed.

    Args:
        data: A folder of MNIST's IDX files. Without it, made-up images of the same size stand in.
        out: The Markdown table.
        only: Some of the stages.
        patience: Multiplies the time limits, for a device that is slower than an H100.
        tiny: Only check that every stage runs.
    """
    failed = False
    with TemporaryDirectory() as scratch, out.open("w", encoding="utf-8") as table:

        def write(*cells: Any) -> None:
            texts = (f"{c:.3g}" if isinstance(c, float) else str(c).replace("|", "/") for c in cells)
            line = f"| {' | '.join(texts)} |"
            for file in (table, sys.stdout):
                print(line, file=file, flush=True)

        write("Stage", "Measure", "Figure", "Target")
        write(*["---"] * 4)
        write("", "data", data or "made-up images", "")
        data = data or made_up_images(Path(scratch, "images.npz"), 300 if tiny else 60_000)
        for name in only:
            for figure in run_stage(name, [data, scratch, str(int(tiny))], patience * STAGES[name][1]):
                write(name, *figure)
                failed |= figure[0].startswith("FAILED")
    sys.exit(failed)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--stage"]:
        for figure in STAGES[sys.argv[2]][0](sys.argv[3], Path(sys.argv[4]), sys.argv[5] == "1"):
            print(MARK + json.dumps(figure, default=float), flush=True)
    else:
        tyro.cli(main)
