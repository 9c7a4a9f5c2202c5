"""Timing and tables, shared by the benchmark scripts."""

import statistics
import time
from collections.abc import Callable, Mapping, Sequence

import jax


def median_seconds(
    jobs: Mapping[str, Callable[[], object]], repeats: int = 7, warm_up: int = 1, pause: float = 0.0
) -> dict[str, float]:
    """Each job's median time. The jobs take turns, so that a change in the machine's load hits them alike.

    JAX arrays that a job returns are waited for. Any other asynchronous work must end within the job.
    `pause` seconds before each job let the last one's BLAS threads stop spinning.
    """
    times: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(warm_up + repeats):
        for name, job in jobs.items():
            time.sleep(pause)
            start = time.perf_counter()
            jax.block_until_ready(job())
            times[name].append(time.perf_counter() - start)
    return {name: statistics.median(seconds[warm_up:]) for name, seconds in times.items()}


def print_table(rows: Sequence[Mapping[str, object]]) -> None:
    """Print rows as a Markdown table, headed by their keys. Floats get three significant digits."""
    header = list(dict.fromkeys(key for row in rows for key in row))
    lines = [header, *([_cell(row.get(key, "")) for key in header] for row in rows)]
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    for line in lines:
        print("| " + " | ".join(map(str.ljust, line, widths)) + " |")
    print(flush=True)


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return str(value)
