"""Does the default precision give float32's results? Every model, on MNIST, embeddings and ten tables.

Run: python benchmarks/precision.py [--embeddings FILE.npz]. The default is taken as on hardware that has
bfloat16, so any machine can run this. On a Hopper GPU, `--implementation fused` checks the kernel too.
"""

from dataclasses import replace
from typing import Any

import pandas as pd
import tyro
from timing import print_table

import relae_jax
from relae_jax import Study, models
from relae_jax.evaluation.scoring import score_stack
from relae_jax.host.device import policy, use_policy
from relae_jax.study.plan import make_plan

TABLES = (
    "arrhythmia",
    "cnae9",
    "dermatology",
    "hepatitis",
    "iris",
    "isolet",
    "madelon",
    "musk1",
    "secom",
    "semeion",
)
MODELS = tuple(name for name in models.MODELS if name != "b-ae")  # which is bae
LIMITS = {"mse": 1.0, "error": 0.2, "recall_at_10": 0.005}


def mean_scores(study: Study) -> pd.Series:
    results = relae_jax.train(study, progress=False)
    scores = [
        pd.DataFrame(score_stack(stack, fold, LIMITS, ("held_out",))) for fold, stack, _ in results.stacks()
    ]
    return pd.concat(scores).mean()


def differences(study: Study, implementation: str) -> dict[str, float] | None:
    """The default's scores against float32's; None where the default trains the same program."""
    with use_policy(replace(policy(), has_bfloat16=True)):
        group = make_plan(study).groups[0]
        if group.network.architecture.precision != "bfloat16" and "precision" not in group.algorithm.settings:
            return None
        ours = mean_scores(study.replace(implementation=implementation))
    full = mean_scores(study.replace(precision="float32"))
    gaps = 100 * (ours["mse"] / full["mse"] - 1), 100 * (ours - full)["error"], (ours - full)["recall_at_10"]
    return dict(zip(LIMITS, gaps, strict=True))


def main(
    only: tuple[str, ...] = ("mnist", *TABLES),
    embeddings: str | None = None,
    names: tuple[str, ...] = MODELS,
    seeds: int = 3,
    epochs: int = 10,
    implementation: str = "auto",
) -> None:
    """For each data set, the model that differs most in each score. `epochs` are MNIST's."""
    sizes: dict[str, dict[str, Any]] = {"mnist": {"hidden": (), "latent": 64, "epochs": epochs}}
    sizes |= {embeddings: {"hidden": (256,), "latent": 64, "batch_size": 128}} if embeddings else {}
    for data in (*only, *filter(None, [embeddings])):
        study = Study(data=relae_jax.load_data(data), sweep={"seed": range(seeds)}, **sizes.get(data, {}))
        found = {name: differences(study.replace(model=name), implementation) for name in names}
        gaps = pd.DataFrame({name: gap for name, gap in found.items() if gap}).T
        row: dict[str, object] = {"data": data, "models that differ": len(gaps)}
        for (metric, limit), unit in (
            zip(LIMITS.items(), ("%", "points", ""), strict=True) if len(gaps) else ()
        ):
            worst = gaps[metric].abs().idxmax()
            within = f"{(gaps[metric].abs() <= limit).sum()} within {limit}"
            row[f"{metric} {unit}"] = (
                f"mean {gaps[metric].mean():+.2g}; {worst} {gaps[metric][worst]:+.2g}; {within}"
            )
        print_table([row])


if __name__ == "__main__":
    tyro.cli(main)
