"""What is said before training: the data, the runs and the devices; for a dry run, groups and memory too."""

import jax

from relae_jax.plan import Plan
from relae_jax.training import memory
from relae_jax.training.feed import choose_placement
from relae_jax.training.loop import runs_at_once


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def overview(plan: Plan) -> list[str]:
    lines = []
    for source in plan.sources:
        notes = source.dataset.notes or (" x ".join(f"{size:,}" for size in source.dataset.x.shape),)
        lines += [f"{source.name}:", *(f"  {note}" for note in notes)]
    trained = sum(len(group.members) for group in plan.groups)
    distinct = f" ({trained:,} distinct)" if trained < len(plan.runs) else ""
    hardware = f"{_counted(jax.device_count(), 'device')} ({jax.local_devices()[0].device_kind})"
    runs = f"{_counted(len(plan.runs), 'run')}{distinct} in {_counted(len(plan.groups), 'group')}"
    return [*lines, *plan.notes, f"{runs} on {hardware}"]


def details(plan: Plan, chunk: int | None) -> list[str]:
    lines = []
    for number, group in enumerate(plan.groups):
        a, need = group.objective.network.architecture, memory.footprint(group)
        models = dict.fromkeys(plan.runs[run]["model"] for member in group.members for run in member.runs)
        at_once, (placement, data_bytes) = (
            min(len(group.members), runs_at_once(group, chunk)),
            choose_placement(group),
        )
        widths = "-".join(map(str, (a.features, *a.hidden, a.latent)))
        lines += [
            f"group {number}: {', '.join(models)} on {group.source.name},"
            f" {_counted(len(group.members), 'run')}",
            f"  {a.network} {widths}, {need.parameters:,} parameters,"
            f" {group.epochs:,} epochs of {group.steps:,} steps at batch {group.batch}",
            f"  memory: up to {memory.as_text(at_once * need.working)} for {at_once:,} at a time,"
            f" {memory.as_text(data_bytes)} of data ({placement}),"
            f" {memory.as_text(len(group.members) * need.state)} a checkpoint",
        ]
    return lines
