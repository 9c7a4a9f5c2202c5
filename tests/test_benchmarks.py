import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[1] / "benchmarks/accelerator.py"
pytestmark = pytest.mark.slow


def run(out, *flags):
    status = subprocess.run([sys.executable, SCRIPT, "--tiny", "--out", out, *flags]).returncode
    return status, out.read_text(encoding="utf-8")


def test_every_stage_of_the_accelerator_benchmark_runs(tmp_path):
    status, table = run(tmp_path / "table.md", "--patience", "5")
    assert status == 0 and table.count("the whole stage") == 5, table


def test_a_stage_that_runs_out_of_time_costs_only_itself(tmp_path):
    status, table = run(tmp_path / "table.md", "--only", "losses", "kernel", "--patience", "0.001")
    assert status == 1 and table.count("FAILED: out of time") == 2
