"""What is said before training: the data, the runs and the devices; for a dry run, groups and memory too."""

import jax

from relae_jax.data.repeats import describe_repeats
from relae_jax.data.tables.table import counted
from relae_jax.host.memory import as_text
from relae_jax.study.plan import Plan
from relae_jax.training.batches import choose_placement
from relae_jax.training.loop import runs_at_once
from relae_jax.training.preview import Preview


def overview(plan: Plan) -> list[str]:
    lines = []
    for source in plan.sources:
        notes = (*source.dataset.notes, *describe_repeats(source.dataset))
        lines += [f"{source.name}: {source.dataset.summary}", *(f"  {note}" for note in notes)]
    trained = sum(len(group.members) for group in plan.groups)
    distinct = f" ({trained:,} distinct)" if trained < len(plan.runs) else ""
    hardware = f"{counted(jax.device_count(), 'device')} ({jax.local_devices()[0].device_kind})"
    runs = f"{counted(len(plan.runs), 'run')}{distinct} in {counted(len(plan.groups), 'group')}"
    before = plan.stored.run_count
    growth = [f"growing the stored {counted(before, 'run')} by {len(plan.runs) - before:,}"]
    return [*lines, *plan.notes, *(growth if 0 < before < len(plan.runs) else ()), f"{runs} on {hardware}"]


def details(plan: Plan, previews: list[Preview], chunk: int | None) -> list[str]:
    lines = []
    for number, (group, need) in enumerate(zip(plan.groups, previews, strict=True)):
        a, count = group.network.architecture, len(group.members)
        models = dict.fromkeys(plan.runs[run]["model"] for member in group.members for run in member.runs)
        at_once = min(count, runs_at_once(group, need, chunk))
        placement, data_bytes = choose_placement(group)
        widths = "-".join(map(str, (a.features, *a.hidden, a.latent)))
        lines += [
            f"group {number}: {', '.join(models)} on {group.source.name}, {counted(count, 'run')}",
            f"  {a.network} {widths} in {a.precision}, {need.parameters:,} parameters,"
            f" {group.epochs:,} epochs of {group.steps:,} steps at batch {group.batch}",
            f"  memory: up to {as_text(at_once * need.working)} for {at_once:,} at a time,"
            f" {as_text(data_bytes)} of data ({placement}), {as_text(count * need.state)} a checkpoint",
        ]
    return lines
