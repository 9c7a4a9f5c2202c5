"""Does the default precision give float32's results? Every model, on MNIST, embeddings and ten tables.

Run: python benchmarks/precision.py [--embeddings FILE.npz]. The default is taken as on hardware that has
bfloat16, so any machine can run this. On a Hopper GPU, `--implementation fused` checks the kernel too.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import tyro
from scipy import stats
from timing import print_table

import relae_jax
from relae_jax import Study, models
from relae_jax.evaluation.scoring import score_stack
from relae_jax.host.device import policy, use_policy
from relae_jax.study.plan import make_plan

TABLES = tuple("arrhythmia cnae9 dermatology hepatitis iris isolet madelon musk1 secom semeion".split())  # noqa: SIM905
MODELS = tuple(name for name in models.MODELS if name != "b-ae")  # which is bae
LIMITS = {"mse": 1.0, "error": 0.2, "recall_at_10": 0.005}


def scores(study: Study) -> pd.DataFrame:
    """One row a seed."""
    stacks = relae_jax.train(study, progress=False).stacks()
    parts = [pd.DataFrame(score_stack(stack, fold, LIMITS, ("held_out",))) for fold, stack, _ in stacks]
    return pd.concat(parts, ignore_index=True)


def differences(study: Study, implementation: str) -> pd.DataFrame:
    """The default's scores less float32's, seed by seed; empty where the default trains the same program."""
    with use_policy(replace(policy(), has_bfloat16=True)):
        group = make_plan(study).groups[0]
        if group.network.architecture.precision != "bfloat16" and "precision" not in group.algorithm.settings:
            return pd.DataFrame(columns=list(LIMITS), dtype=float)
        ours = scores(study.replace(implementation=implementation))
    full = scores(study.replace(precision="float32"))
    return (ours - full)[list(LIMITS)].assign(mse=np.log(ours["mse"] / full["mse"])) * [100, 100, 1]


def summary(gaps: pd.DataFrame, by: str) -> list[dict[str, object]]:
    """The mean differences with their 95% intervals, and the share of pairs that is within each limit."""
    rows = []
    for name, pairs in gaps.groupby(level=by, sort=False):
        row = {by: name, "pairs": len(pairs)}
        for metric, limit in LIMITS.items():
            gap = pairs[metric].dropna()
            margin, within = stats.t.ppf(0.975, len(gap) - 1) * gap.sem(), (gap.abs() <= limit).mean()
            row[f"{metric} (limit {limit})"] = f"{gap.mean():+.2g} ± {margin:.2g}; {within:.0%}"
        rows.append(row)
    return rows


def main(
    only: tuple[str, ...] = ("mnist", *TABLES),
    embeddings: str | None = None,
    names: tuple[str, ...] = MODELS,
    seeds: int = 3,
    epochs: int = 10,
    implementation: str = "auto",
) -> None:
    """Differences in MSE (%), error (points) and recall, by data and by model. `epochs` are MNIST's."""
    sizes: dict[str, dict[str, Any]] = {"mnist": {"hidden": (), "latent": 64, "epochs": epochs}}
    sizes |= {embeddings: {"hidden": (256,), "latent": 64, "batch_size": 128}} if embeddings else {}
    found = {}
    for data in (*only, *filter(None, [embeddings])):
        study = Study(data=relae_jax.load_data(data), sweep={"seed": range(seeds)}, **sizes.get(data, {}))
        found |= {(data, name): differences(study.replace(model=name), implementation) for name in names}
    gaps = pd.concat(found, names=["data", "model"])
    for by in ("data", "model"):
        print_table(summary(gaps, by))


if __name__ == "__main__":
    tyro.cli(main)
