"""The trainer that users run, beside its peers and the device's floor, in microseconds a run and step.

Run: python benchmarks/sweeps.py [--only shallow deep]. The PyTorch peers need `pip install torch`.
A CPU trains 51 runs; an accelerator 51 on each of 10 folds.
"""

import statistics
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec

import jax
import numpy as np
import peer_jax
import tyro
from timing import median_seconds, print_table
from workloads import BATCH, WORKLOADS, Workload

import relae_jax
from relae_jax.training.progress import EpochReport

ON_CPU = jax.default_backend() == "cpu"
PRECISIONS = ("float32", "bfloat16")  # on a GPU, float32 products are TF32
# Workload: the least speed-up over each peer, with ours in float32 on a CPU and at its best elsewhere.
TARGETS = (
    {"shallow": {"jax float32": 1.2, "torch eager": 2.5}}
    if ON_CPU
    else {"shallow": {"best peer": 3.0}, "deep": {"best peer": 2.0}}
)


def ours(workload: Workload, x: np.ndarray, folds: int, epochs: int, **settings: str) -> float:
    """Seconds a run and step inside `relae_jax.train`, between the ends of its first and last epochs."""
    weight = "wasserstein_weight" if workload.model == "ae-wd" else "alpha"
    study = relae_jax.Study(
        data=x,
        model=workload.model,
        hidden=workload.widths[:-1],
        latent=workload.widths[-1],
        activation="sigmoid",
        code_activation="sigmoid",
        output="sigmoid",
        relation="dot",
        tied=True,
        optimizer=workload.optimizer,
        learning_rate=workload.rate,
        schedule="constant",
        batch_size=BATCH,
        epochs=epochs,
        sweep={weight: np.linspace(0.1, 0.9, workload.runs)},
        **({"folds": folds} if folds > 1 else {"all_rows": True}),
        **settings,
    )
    ends: dict[int, float] = {}

    def note(report: EpochReport) -> None:
        ends[report.epoch] = time.perf_counter()

    results = relae_jax.train(study, progress=False, callbacks=[note])
    assert (results.table["status"] == "done").all()
    steps = -(-len(results.fold(0).train) // BATCH)
    return (ends[epochs] - ends[1]) / ((epochs - 1) * steps * workload.runs * folds)


def timed(job: Callable[[], object], run_steps: int) -> float:
    return median_seconds({"job": job}, repeats=1, warm_up=0)["job"] / run_steps


def contestants(workload: Workload, torch_compile: bool) -> dict[str, Callable[[], float]]:
    """Each contestant, as a function that measures its seconds a run and step."""
    folds = 1 if ON_CPU or workload.runs == 1 else 10
    small = workload.rows or workload.runs == 1
    x = workload.data(workload.rows or (60_000 if small or not ON_CPU else 16 * BATCH))
    steps = 200 if small or not ON_CPU else 16
    run_steps, epochs = steps * workload.runs * folds, 50 if workload.rows else 2
    jobs = {f"ours {p}": partial(ours, workload, x, folds, epochs, precision=p) for p in PRECISIONS}
    if getattr(jax.devices()[0], "compute_capability", None) == "9.0":
        jobs["ours fused"] = partial(
            ours, workload, x, folds, epochs, precision="bfloat16", implementation="fused"
        )
    for p in PRECISIONS:
        jobs[f"jax {p}"] = partial(timed, peer_jax.make(workload, x, folds, steps, p), run_steps)
    if find_spec("torch"):
        import peer_torch

        jobs["torch eager"] = partial(timed, peer_torch.make_eager(workload, x, 200), 200)
        for p in PRECISIONS if torch_compile else ():
            jobs[f"torch {p}"] = partial(
                timed, peer_torch.make_compiled(workload, x, folds, steps, p), run_steps
            )
    return jobs


def measure(jobs: dict[str, Callable[[], float]], rounds: int) -> dict[str, float]:
    """Median microseconds. Contestants take turns, and the first round only compiles."""
    times = defaultdict(list)
    for _ in range(rounds + 1):
        for name, job in jobs.items():
            times[name].append(1e6 * job())
    return {name: statistics.median(values[1:]) for name, values in times.items()}


def main(only: tuple[str, ...] = tuple(WORKLOADS), rounds: int = 5, torch_compile: bool = True) -> None:
    """Time the named workloads."""
    print(f"jax {jax.__version__} on {jax.devices()[0].device_kind}; microseconds a run and step\n")
    rows, verdicts = [], []
    for name in only:
        times = measure(contestants(WORKLOADS[name], torch_compile), rounds)
        own = {label: value for label, value in times.items() if label.startswith("ours")}
        peers = {label: value for label, value in times.items() if label not in own}
        fastest = min(own, key=own.__getitem__)
        floor = 1e6 * WORKLOADS[name].floor_seconds("float32" if fastest == "ours float32" else "bfloat16")
        peers["best peer"] = min(peers.values())
        ratios = {"best peer / ours": peers["best peer"] / own[fastest], "ours / floor": own[fastest] / floor}
        rows.append({"workload": name, **times, "floor": floor, **ratios})
        for peer, target in TARGETS.get(name, {}).items():
            ratio = (
                peers[peer] / own["ours float32" if ON_CPU else fastest] if peer in peers else "not installed"
            )
            verdicts.append({"workload": name, "against": peer, "speed-up": ratio, "target": target})
    print_table(rows)
    if verdicts:
        print_table(verdicts)


if __name__ == "__main__":
    tyro.cli(main)
