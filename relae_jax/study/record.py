"""What a study's folder records of its plan: `study.json`, and each fold's rows and preprocessing."""

import json
from dataclasses import asdict
from functools import cache
from importlib.metadata import version
from typing import Any

from relae_jax.data.folds import Fold
from relae_jax.settings import BUILT_IN
from relae_jax.storage.files import FORMAT_VERSION
from relae_jax.storage.manifest import Manifest, from_columns
from relae_jax.storage.row_hashes import sampled_hashes
from relae_jax.storage.store import Store
from relae_jax.study.plan import Group, Plan

PACKAGES = ("relae-jax", "jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "numpy", "scikit-learn")


@cache
def package_versions() -> dict[str, str]:
    return {name: version(name) for name in PACKAGES}


def describe(plan: Plan, extras: list[dict[str, Any]]) -> Manifest:
    """`extras` join each group's entry."""
    folds, sources, before = _folds(plan), plan.sources, plan.stored.manifest or {}
    numbers = {fold: number for number, fold in enumerate(folds)}
    names = dict.fromkeys(name for run in plan.runs for name in run)
    columns = {name: [run.get(name) for run in plan.runs] for name in names}
    groups = [
        {
            "architecture": asdict(group.network.architecture) | {"precision": "float32"},
            "terms": group.algorithm.model.curves,
            "static": sorted(
                group.algorithm.settings.keys() - BUILT_IN.keys() - group.members[0].values.keys()
            ),
            "start": group.start and group.start.digest,
            "folds": [numbers[member.fold] for member in group.members],
            "runs": [member.runs for member in group.members],
            **extra,
        }
        for group, extra in zip(plan.groups, extras, strict=True)
    ]
    asked = {"baselines": plan.study.baselines, "metrics": plan.study.metrics}
    remembered = before.get("evaluation", {})
    manifest = {
        "format_version": FORMAT_VERSION,
        "defaults": plan.stored.defaults_version,
        "packages": package_versions(),
        "run_count": len(plan.runs),
        "axes": plan.study.axes,
        **from_columns(columns),
        "evaluation": {
            kind: list(dict.fromkeys([*remembered.get(kind, ()), *asked[kind]])) for kind in asked
        },
        "data": [source.record for source in sources],
        "folds": [_fold_entry(fold, group, sources.index(group.source)) for fold, group in folds.items()],
        "groups": groups,
    }
    return json.loads(json.dumps(manifest))  # as it will be read back: tuples become lists


def store_folds(plan: Plan, store: Store) -> None:
    """Keep each new fold's row numbers and preprocessing, so that they are never derived again."""
    for number, (fold, group) in enumerate(_folds(plan).items()):
        is_new = not store.has(f"folds/{number}/preprocessor")
        if is_new:
            store.write(f"folds/{number}/rows", fold.indices())
        if not store.has(f"folds/{number}/seen"):
            inherited = group.start.model.seen if group.start else None
            store.write(f"folds/{number}/seen", {"hashes": sampled_hashes(fold, inherited)})
        if is_new:  # last, as the sign that the fold is whole
            store.write(f"folds/{number}/preprocessor", fold.preprocessor.arrays())


def _folds(plan: Plan) -> dict[Fold, Group]:
    """Each distinct fold, with a group that has it."""
    return {fold: group for group in plan.groups for fold in group.folds}


def _fold_entry(fold: Fold, group: Group, data: int) -> dict[str, Any]:
    entry: dict[str, Any] = {"data": data, "seed": fold.seed, "index": fold.index}
    if (dataset := fold.train.dataset) is not group.source.dataset:  # lined up with a warm start's inputs
        columns = dataset.columns and [asdict(column) for column in dataset.columns]
        entry |= {"columns": columns, "shape": dataset.x.shape}
    return entry
