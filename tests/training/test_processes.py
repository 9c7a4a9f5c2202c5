"""Real processes: several devices, two hosts on loopback, and kills."""

import os
import signal
import socket
import subprocess
import sys
import time

import numpy as np
import pytest

import relae_jax

pytestmark = pytest.mark.slow
FLAGS = ["--model", "rdae", "--hidden", "16", "--latent", "8", "--decay-epochs", "6", "--folds", "2"]
FLAGS += ["--activation", "gelu"]  # at ReLU's kink, rounding that differs by device count flips a gradient
SWEEP = [*FLAGS, "--sweep", "alpha=0:0.8:5"]
CLOSE = {"rtol": 1e-3, "atol": 1e-4}
MAIN = "import sys; from relae_jax.cli import main; sys.exit(main())"


def start(out, *flags, devices=1, script=MAIN):
    command = [sys.executable, "-c", script, "train", "--out", out, *flags]
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": str(devices), "JAX_PLATFORMS": "cpu"}
    return subprocess.Popen(
        command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )


def finish(process, status=0):
    printed, errors = process.communicate(timeout=300)
    assert process.returncode == status, errors
    return printed


def all_weights(folder, weights):
    results = relae_jax.load(folder)
    return np.array([weights(results, run) for run in results.table["run"]])


@pytest.fixture(scope="module")
def reference(tmp_path_factory, weights):
    out = tmp_path_factory.mktemp("reference")
    assert "on 1 device" in finish(start(out, *SWEEP, "--epochs", "6"))
    return all_weights(out, weights)


def test_one_seed_gives_identical_weights_in_two_processes(reference, weights, tmp_path):
    finish(start(tmp_path, *SWEEP, "--epochs", "6"))
    np.testing.assert_array_equal(all_weights(tmp_path, weights), reference)


SPY = f"""
from relae_jax.training import chunk, vectorize
def spy(*arguments):
    print(vectorize.train_epoch.lower(*arguments).compile().as_text() if arguments[-1] == 0 else "")
    return vectorize.train_epoch(*arguments)
chunk.train_epoch = spy
{MAIN}"""


def test_four_devices_need_no_collective_and_three_resume_their_work(reference, weights, tmp_path):
    printed = finish(start(tmp_path, *SWEEP, "--epochs", "3", devices=4, script=SPY))
    assert "on 4 devices" in printed and "num_partitions=4" in printed
    for collective in ("all-reduce", "all-gather", "all-to-all", "collective-permute", "reduce-scatter"):
        assert collective not in printed
    assert "resuming from epoch 3" in finish(start(tmp_path, *SWEEP, "--epochs", "6", devices=3))
    np.testing.assert_allclose(all_weights(tmp_path, weights), reference, **CLOSE)


def test_two_processes_train_resume_and_match_one(reference, weights, tmp_path):
    for epochs in ("3", "6"):
        with socket.socket() as free:
            free.bind(("127.0.0.1", 0))
            cluster = ["--coordinator", f"127.0.0.1:{free.getsockname()[1]}", "--processes", "2"]
        pair = [start(tmp_path, *SWEEP, "--epochs", epochs, *cluster, "--process-id", i) for i in "01"]
        first, second = map(finish, pair)
        assert "on 2 devices" in first and "saved in" in first and "saved in" not in second
    assert "resuming from epoch 3" in first
    np.testing.assert_allclose(all_weights(tmp_path, weights), reference, **CLOSE)


def wait_for(condition, process):
    deadline = time.monotonic() + 120
    while not condition():
        assert process.poll() is None and time.monotonic() < deadline
        time.sleep(0.001)


def test_kills_in_mid_save_and_a_sigterm_end_in_the_unbroken_weights(weights, tmp_path):
    flags, folder = [*SWEEP, "--epochs", "40"], tmp_path / "broken/groups/0/checkpoints"

    def saving_after(number):
        return any(int(path.name.split(".")[0]) > number for path in folder.glob("*tmp*"))

    for how in (signal.SIGKILL, signal.SIGKILL, signal.SIGTERM):
        number = 2 + max((int(path.name.split(".")[0]) for path in folder.glob("*")), default=0)
        process = start(tmp_path / "broken", *flags, "--checkpoint-seconds", "0")
        wait_for(lambda number=number: saving_after(number), process)
        process.send_signal(how)
        finish(process, -how if how == signal.SIGKILL else 128 + how)
    assert "resuming from epoch" in finish(start(tmp_path / "broken", *flags))
    finish(start(tmp_path / "whole", *flags))
    np.testing.assert_array_equal(*(all_weights(tmp_path / name, weights) for name in ("broken", "whole")))
