"""`relae train`."""

from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import tyro

from relae_jax.cli.parsing import flag_names, listed_in, parse, run_config
from relae_jax.data.options import DataOptions
from relae_jax.errors import InputError
from relae_jax.settings import Duration, Hyper, Spec, Split
from relae_jax.study.checks import FIELDS
from relae_jax.study.defaults import QUICK_SWEEP
from relae_jax.study.study import Study


@dataclass(frozen=True)
class Cluster:
    """Training over several hosts: start the same command once on each."""

    distributed: bool = False
    """Join a cluster that JAX can find by itself: Slurm, Open MPI, Kubernetes or Cloud TPU."""
    coordinator: str | None = None
    """Otherwise, HOST:PORT of process 0."""
    processes: int | None = None
    """How many processes take part."""
    process_id: int | None = None
    """This process's number, from 0."""


@dataclass(frozen=True)
class Train:
    """Train a study. With no config, data or sweep: a small alpha sweep on the bundled digits."""

    config: tyro.conf.Positional[Path | None] = None
    """A Python file that defines `study`. A flag overrides it, and pins an axis that it sweeps."""
    data: str = "digits"
    """A file, a folder or a name: digits, mnist, fashion_mnist, cifar10, iris, tfds:NAME, openml:NAME."""
    sweep: tuple[str, ...] = ()
    """Axes: name=a,b,c or name=start:stop:count, with :log for a log scale. Widths: hidden=512x256,none."""
    samples: int | None = None
    """Draw this many quasi-random points from the axes that have no count: name=low:high, or with :log."""
    out: Path | None = None
    """The study folder. The same command resumes there, more --epochs extend, and more runs grow it.
    Unset: runs/NAME."""
    dry_run: bool = False
    """Print the runs, groups and memory, and stop."""
    tensorboard: bool = False
    """Write curves to OUT/tensorboard while training."""
    chunk: int | None = None
    """The most runs on the devices at once. Unset: as many as fit."""
    checkpoint_seconds: float | None = None
    """Time between checkpoints. Unset: as often as 2% of the time allows."""
    network_and_training: Spec = field(default_factory=Spec)
    duration: Duration = field(default_factory=Duration)
    rows: Split = field(default_factory=Split)
    numbers: Hyper = field(default_factory=Hyper)
    reading: DataOptions = field(default_factory=DataOptions)
    cluster: Cluster = field(default_factory=Cluster)


def run(arguments: Sequence[str]) -> None:
    arguments, own = _without_own_flags(arguments)
    flags, typed = parse(Train, "train", arguments)
    if sum(argument.partition("=")[0] == "--sweep" for argument in arguments) > 1:
        raise InputError("give --sweep once, with every axis after it: --sweep alpha=0,0.5 seed=0,1")
    _join_cluster(flags.cluster)
    given = {name: value for name, value in typed.items() if name in (*FIELDS, "data", "samples")}
    study = _study(flags, given | own)
    out = flags.out or Path("runs", (flags.config or Path(flags.data).absolute()).name.partition(".")[0])

    from relae_jax import api
    from relae_jax.training.devices import is_writer
    from relae_jax.training.progress import TensorBoard

    if flags.dry_run:
        print(api.dry_run(study, flags.out, chunk=flags.chunk))
        return
    with ExitStack() as stack:
        callbacks = []
        if flags.tensorboard:
            callbacks.append(stack.enter_context(closing(TensorBoard(out / "tensorboard"))))
        results = api.train(
            study, out, callbacks=callbacks, chunk=flags.chunk, checkpoint_seconds=flags.checkpoint_seconds
        )
    if is_writer():
        counts = Counter(results.table["status"])
        statuses = ", ".join(f"{count} {status}" for status, count in counts.items())
        print(f"{statuses}; saved in {out}. Score it with: relae evaluate {out}")


def _without_own_flags(arguments: Sequence[str]) -> tuple[list[str], dict[str, str]]:
    """After a config, `--name value` may set one of the settings that the config declares."""
    if not any(argument.endswith(".py") for argument in arguments):
        return list(arguments), {}
    known, kept, own = flag_names(Train), [], {}
    remaining = iter(arguments)
    for argument in remaining:
        flag, equals, value = argument.partition("=")
        name = flag[2:].replace("-", "_")
        if flag.startswith("--") and not {name, name.removeprefix("no_")} & {*known, "help"}:
            own[name] = value if equals else next(remaining, "")
        else:
            kept.append(argument)
    return kept, own


def _study(flags: Train, settings: dict[str, Any]) -> Study:
    if flags.config:
        config = run_config(flags.config)
        if not isinstance(study := config.get("study"), Study):
            raise InputError(f"{flags.config} must define `study = relae_jax.Study(...)`")
        settings |= {name: own for name in ("baselines", "metrics") if (own := listed_in(config, name))}
    elif flags.sweep or settings.keys() & {"data", "start_from"}:
        study = Study()
    else:
        study = Study(sweep=QUICK_SWEEP)
    axes: dict[str, str] = {}
    for axis in flags.sweep:
        name, equals, values = axis.partition("=")
        if not equals or not values:
            raise InputError(f"cannot read the sweep {axis!r}; write name=a,b,c or name=start:stop:count")
        if name in axes:
            raise InputError(f"{name} is swept twice; list its values once, as {name}=a,b,c")
        axes[name] = values
    return study.replace(sweep=axes, **settings)


def _join_cluster(cluster: Cluster) -> None:
    given = cluster.coordinator, cluster.processes, cluster.process_id
    if cluster.distributed or given != (None, None, None):
        import jax

        try:
            jax.distributed.initialize(*given)
        except ValueError as error:
            raise InputError(
                f"cannot join the cluster: {error} Give --coordinator, --processes and --process-id"
            ) from None
