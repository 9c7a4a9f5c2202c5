"""The branches for other devices and for limited memory, taken on a CPU."""

import os
import subprocess
import sys

import jax
import numpy as np
import pytest

import relae_jax
from relae_jax import Study
from relae_jax.host import memory
from relae_jax.host.device import Policy, use_policy
from relae_jax.study.plan import make_plan
from relae_jax.training import batches

WIDE = Study(
    data=np.random.default_rng(0).random((130, 28, 28)), model="rae", hidden=(), latent=64, all_rows=True
)


def precision(study, device):
    with use_policy(device):
        return make_plan(study).groups[0].network.architecture.precision


@pytest.mark.parametrize("platform", ["cpu", "gpu", "tpu"])
def test_auto_is_bfloat16_where_the_hardware_has_it_and_the_network_is_large(platform):
    assert precision(WIDE, Policy(platform)) == "bfloat16"
    assert precision(WIDE, Policy(platform, has_bfloat16=False)) == "float32"
    assert precision(WIDE.replace(latent=2), Policy(platform)) == "float32"


def test_a_study_resumes_on_hardware_of_another_precision(tmp_path):
    with use_policy(Policy("gpu")):
        relae_jax.train(WIDE.replace(epochs=1), tmp_path, progress=False)
    with use_policy(Policy("cpu", has_bfloat16=False)):
        results = relae_jax.train(WIDE.replace(epochs=2), tmp_path, progress=False)
    assert results.table.loc[0, ["precision", "epochs_trained"]].tolist() == ["auto", 2]


@pytest.mark.parametrize("network", ["dense", "own"])
def test_every_network_trains_in_the_precision_and_encodes_in_float32(network):
    import flax.linen as nn

    relae_jax.register_network("own", lambda a: nn.Dense(a.latent), lambda a: nn.Dense(a.features))
    algorithm, x = relae_jax.autoencoder("bae", network=network, precision="bfloat16"), np.eye(8)
    state = algorithm.init(key := jax.random.key(0), x)
    step, encode = (
        jax.jit(f).lower(state, *a).as_text()
        for f, a in ((algorithm.step, (key, x)), (algorithm.encode, (x,)))
    )
    assert all("bf16" in line for line in step.splitlines() if "dot_general" in line)
    assert "bf16" not in encode and "HIGHEST" in encode


def test_results_do_not_depend_on_the_threads(small, weights):
    study, found = small(sweep={"seed": [0, 1, 2, 3], "alpha": [0.1, 0.5]}), []
    for cores in (1, 4):
        with use_policy(Policy("cpu", cores)):
            found.append(weights(relae_jax.train(study, progress=False), 7))
    np.testing.assert_allclose(*found, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize(
    ("line", "file"),
    [("0::/job/step", "job/memory.max"), ("4:memory:/job/step", "memory/job/memory.limit_in_bytes")],
)
def test_a_jobs_memory_limit_is_heeded_when_rows_are_placed(line, file, tmp_path, monkeypatch):
    (tmp_path / file).parent.mkdir(parents=True)
    (tmp_path / file).write_text("1000000\n")
    (tmp_path / "membership").write_text(f"1:cpu:/other\n{line}\n")
    monkeypatch.setattr(memory, "CGROUPS", tmp_path)
    monkeypatch.setattr(memory, "MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(memory, "device_bytes", lambda: 80 << 30)
    with use_policy(Policy("gpu")):
        assert memory.host_bytes() == 1_000_000
        assert batches.choose_placement(make_plan(WIDE).groups[0])[0] == "streamed"


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="ulimit -v")
def test_a_network_past_the_address_limit_is_refused(tmp_path):
    command = (
        'ulimit -v 5500000; exec "$0" -c "import sys; from relae_jax.cli import main; sys.exit(main())" "$@"'
    )
    flags = [
        "train",
        "--data",
        "digits",
        "--model",
        "rae",
        "--hidden",
        "20000",
        "15000",
        "--out",
        tmp_path / "out",
    ]
    limited = {
        "env": os.environ | {"MALLOC_ARENA_MAX": "2"},
        "capture_output": True,
        "text": True,
        "timeout": 120,
    }
    finished = subprocess.run(["bash", "-c", command, sys.executable, *flags], **limited)
    assert finished.returncode == 2 and "one run needs about" in finished.stderr
