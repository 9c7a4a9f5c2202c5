"""The trainer that users run, beside its peers and the device's floor, in microseconds a run and step.

Run: python benchmarks/sweeps.py [--only shallow deep]. The PyTorch peers need `pip install torch`.
A CPU trains 51 runs; an accelerator 51 on each of 10 folds.
"""

import statistics
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib.util import find_spec

import jax
import numpy as np
import peer_jax
import tyro
from timing import median_seconds, print_table
from workloads import BATCH, WORKLOADS, Workload

import relae_jax
from relae_jax.host.device import policy, use_policy
from relae_jax.training.progress import EpochReport

ON_CPU = policy().on_cpu
PRECISIONS = ("float32", "bfloat16")  # on a GPU, float32 products are TF32
TARGETS = (
    {"shallow": 1.6, "deep": 1.6, "rvae": 1.6, "cifar": 3, "ae-wd": 2, "table": 2, "one-run": 1.5}
    if ON_CPU
    else {"shallow": 3, "deep": 2}
)
"""The least speed-up of our default over the best peer."""


def ours(workload: Workload, x: np.ndarray, folds: int, epochs: int, **settings: str) -> float:
    """Seconds a run and step inside `relae_jax.train`, from the end of its first epoch to the last's."""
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


def contestants(workload: Workload, variants: bool, tiny: bool) -> dict[str, Callable[[], float]]:
    """Each contestant, as a function that measures its seconds a run and step."""
    folds = 1 if ON_CPU or workload.runs == 1 else 10
    small = workload.rows or workload.runs == 1
    x = workload.data(
        workload.rows
        or (2 * BATCH if tiny else 20_000 if small and ON_CPU else 4 * BATCH * 4 if ON_CPU else 60_000)
    )
    steps = 2 if tiny else 200 if small or not ON_CPU else 16
    run_steps, epochs = steps * workload.runs * folds, 50 if workload.rows and not tiny else 3
    forms: dict[str, dict[str, str]] = {"ours": {}}
    if variants:
        forms |= {f"ours {p}": {"precision": p} for p in PRECISIONS} | {
            "ours autodiff": {"implementation": "autodiff"}
        }
    if variants and policy().is_hopper:
        forms["ours fused"] = {"precision": "bfloat16", "implementation": "fused"}
    jobs = {name: partial(ours, workload, x, folds, epochs, **settings) for name, settings in forms.items()}
    for name in ("ours float32", "ours bfloat16") if variants else ():
        jobs[f"{name}, (in, out)"] = use_policy(replace(policy(), flips_weights=True))(jobs[name])
    precisions = PRECISIONS if policy().has_bfloat16 else PRECISIONS[:1]  # emulated, it is slower
    for p in precisions:
        jobs[f"jax {p}"] = partial(timed, peer_jax.make(workload, x, folds, steps, p), run_steps)
    if find_spec("torch") and not tiny:
        import peer_torch

        jobs["torch eager"] = partial(timed, peer_torch.make_eager(workload, x, 200), 200)
        for p in precisions:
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


def main(
    only: tuple[str, ...] = tuple(WORKLOADS), rounds: int = 5, variants: bool = False, tiny: bool = False
) -> None:
    """Time the named workloads. `variants` adds our other precisions, forms and layout; `tiny` is a check."""
    print(f"jax {jax.__version__} on {jax.devices()[0].device_kind}; microseconds a run and step\n")
    rows = []
    for name in only:
        workload = replace(WORKLOADS[name], runs=min(2, WORKLOADS[name].runs)) if tiny else WORKLOADS[name]
        times = measure(contestants(workload, variants, tiny), rounds)
        best_peer = min(value for label, value in times.items() if not label.startswith("ours"))
        floor = 1e6 * workload.floor_seconds("bfloat16" if policy().has_bfloat16 else "float32")
        ratios = {"best peer / ours": best_peer / times["ours"], "target": TARGETS.get(name, "")}
        rows.append(
            {"workload": name, **times, "floor": floor, **ratios, "ours / floor": times["ours"] / floor}
        )
    print_table(rows)


if __name__ == "__main__":
    tyro.cli(main)
