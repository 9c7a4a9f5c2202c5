"""Reading `study.json`, of any format version."""

from typing import Any

Manifest = dict[str, Any]
VERSION_1_LABEL_METRICS = {"error", "balanced_accuracy", "auc", "margin", "knn_accuracy", "r2", "rmse"}


def column(manifest: Manifest, name: str) -> list[Any]:
    """One setting of every run."""
    return manifest["settings_by_run"].get(name) or [manifest["settings"].get(name)] * manifest["run_count"]


def run_settings(manifest: Manifest, run: int) -> dict[str, Any]:
    return manifest["settings"] | {name: values[run] for name, values in manifest["settings_by_run"].items()}


def setting_names(manifest: Manifest) -> list[str]:
    return [*manifest["settings_by_run"], *manifest["settings"]]


def from_columns(columns: dict[str, list[Any]]) -> Manifest:
    """The entries that hold these settings of every run."""
    same = {name for name, values in columns.items() if all(value == values[0] for value in values)}
    return {
        "settings": {name: values[0] for name, values in columns.items() if name in same},
        "settings_by_run": {name: values for name, values in columns.items() if name not in same},
    }


def migrated(manifest: Manifest) -> Manifest:
    """A manifest in today's form."""
    if manifest["format_version"] > 1:
        return manifest
    columns = {name: column(manifest, name) for name in setting_names(manifest)}
    columns["gram_gradient"] = [None] * manifest["run_count"]
    for group in manifest["groups"]:
        first = run_settings(manifest, group["runs"][0][0])
        choosers = {first["keep_best"], first["halve_by"] if first["halve_at"] else None}
        group |= {"static": [], "uses_labels": bool(choosers & VERSION_1_LABEL_METRICS)}
        for run in (run for runs in group["runs"] for run in runs):
            if "gram" in group["terms"] and columns["relation"][run]:
                columns["gram_gradient"][run] = "literal"
    return manifest | from_columns(columns) | {"defaults": 1}


def check_whole(manifest: Manifest) -> None:
    """Raise a LookupError, TypeError or ValueError unless the entries are there and fit together."""
    count, groups = manifest["run_count"], manifest["groups"]
    members = [pair for group in groups for pair in zip(group["folds"], group["runs"], strict=True)]
    needed = {"data", "model", "seed", "fold", "folds", "validation", "all_rows", "scaling", "loss", "epochs"}
    needed |= {"halve_at", "halve_by", "keep_best", "decay_epochs", *manifest["axes"]}
    entries = [
        (groups, {"architecture", "terms", "static", "uses_labels"}),
        ([group["architecture"] for group in groups], {"network", "shape", "hidden", "latent"}),
        (manifest["folds"], {"data", "seed", "index"}),
        (manifest["data"], {"name", "location", "options", "fingerprint", "shape", "columns"}),
        ([dict.fromkeys(setting_names(manifest))], needed),
        ([manifest], {"defaults"}),
    ]
    for records, names in entries:
        for record in records:
            if lacking := names - record.keys():
                raise KeyError(min(lacking))
    numbered = sorted(run for _, runs in members for run in runs) == list(range(count))
    placed = all(manifest["data"][manifest["folds"][fold]["data"]] for fold, _ in members)
    filled = all(len(values) == count for values in manifest["settings_by_run"].values())
    if not (count and numbered and placed and filled):
        raise ValueError("its runs do not add up")
