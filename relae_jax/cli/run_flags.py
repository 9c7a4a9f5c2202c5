"""The flags with which `encode` and `export` choose a run."""

from dataclasses import dataclass


@dataclass(frozen=True)
class RunFlags:
    """Which run of a study. With none of these: the only run, or else the best on validation rows."""

    run: int | None = None
    """The run's number, as in results.csv."""
    where: tuple[str, ...] = ()
    """Settings that single it out, such as alpha=0.5 fold=0."""
    best: str | None = None
    """A metric, such as error or mse: the run that is best by it on validation rows."""
