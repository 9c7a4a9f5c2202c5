import gzip
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from relae_jax.cli import main

SMALL = ["--hidden", "16", "--latent", "8", "--epochs", "4"]


@pytest.fixture(autouse=True)
def _scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_with_no_arguments_digits_are_swept_and_scored(tmp_path, capsys):
    assert main(["train", *SMALL]) == 0
    assert "6 runs in 1 group on 1 device" in capsys.readouterr().out
    assert main(["evaluate"]) == 0
    table = pd.read_csv(tmp_path / "runs/digits/results.csv")
    assert list(table["model"]) == ["rdae+affinity+quiet"] * 6 + ["majority", "raw", "pca"]
    columns = ["seed", "fold", "alpha", "learning_rate", "status", "mse", "error", "balanced_accuracy", "auc"]
    assert table.loc[:5, [*columns, "recall_at_10"]].notna().all(axis=None)
    assert list(table["alpha"][:6]) == [0, 0.2, 0.4, 0.6, 0.8, 1]
    assert (tmp_path / "runs/digits/report.html").exists()


@pytest.mark.parametrize("written", ["'margin'", "['margin']"])
def test_a_configs_metrics_are_stored_with_the_study(tmp_path, written):
    config = tmp_path / "mine.py"
    config.write_text(
        f"from relae_jax import Study\nstudy = Study(model='bae', epochs=1)\nmetrics = {written}"
    )
    assert main(["train", str(config), "--out", str(tmp_path / "study")]) == 0
    assert main(["evaluate", str(tmp_path / "study"), "--no-report"]) == 0
    assert pd.read_csv(tmp_path / "study/results.csv")["margin"].notna().any()


def test_a_flag_overrides_a_config_and_pins_its_axis(tmp_path, capsys):
    config = tmp_path / "mine.py"
    config.write_text(
        "from relae_jax import Study\n"
        "axes = {'alpha': '0:1:3', 'seed': [1, 2], 'data': ['digits', 'nope']}\n"
        "study = Study(latent=5, tied=True, sweep=axes)"
    )
    flags = ["--data", "digits", "--seed", "0", "--hidden", "--no-tied", "--dry-run"]
    assert main(["train", str(config), *flags, "--sweep", "batch-size=32,64"]) == 0
    printed = capsys.readouterr().out
    assert (
        "6 runs in 2 groups" in printed
        and "dense 64-5 in float32, 709 parameters" in printed
        and "memory:" in printed
    )
    assert not (tmp_path / "runs").exists()


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        ("--alhpa 0.3", "did you mean '--alpha'"),
        ("--model rea", "unknown model 'rea'"),
        ("--model rae+wasserstien", "did you mean 'wasserstein'"),
        ("--sweep alhpa=0,1", "unknown sweep axis 'alhpa'; did you mean 'alpha'"),
        ("--sweep model=rae,vea", "unknown model 'vea'"),
        ("--alpha 1.5", "alpha must be in [0, 1], not 1.5"),
        ("--alpha nan", "alpha must be a finite number"),
        ("--sweep alpha=0:2:3", "alpha must be in [0, 1], not 2"),
        ("--sweep alpha=0:1:0.02", "a count of values, not a step"),
        ("--sweep alpha=0:1:1000000000", "past the limit of 100,000"),
        ("--sweep alpha=0:1:1000 seed=1:1000:1000", "past the limit of 100,000"),
        ("--sweep alpha", "cannot read the sweep"),
        ("--sweep latent=2:5:3", "latent must be a whole number"),
        ("--sweep alpha=0,1 --alpha 0.5", "both set and swept"),
        ("--sweep alpha=0,1 --sweep seed=0,1", "give --sweep once"),
        ("--epochs ten", "ten"),
        ("--activation rleu", "rleu"),
        ("--latent 0", "latent must be at least 1"),
        ("--hidden 3000000 3000000", "one run needs about"),
        ("--halve-at 2", "add --validation"),
        ("--keep-best eror --validation 0.1", "did you mean 'error'"),
        ("--network conv --tied", "tied is for the dense network"),
        ("--network cnov", "did you mean 'conv'"),
        ("--data table.npy --model dae --warp 0.1", "warp needs images"),
        ("--implementation fused", "needs"),
        ("--data missing.csv", "missing.csv"),
        ("--data infinite.npy", "infinite"),
        ("--data truncated.npy", "truncated.npy"),
        ("--data truncated.csv.gz", "truncated.csv.gz"),
        ("missing.py", "missing.py does not exist"),
        ("table.npy", "write --data table.npy"),
    ],
)
def test_a_mistake_gets_one_line_and_nothing_is_written(tmp_path, capsys, flags, named):
    np.save("table.npy", np.random.default_rng(0).random((20, 3)))
    np.save("infinite.npy", np.array([[1, np.inf], [2, 3]] * 10))
    (tmp_path / "truncated.npy").write_bytes((tmp_path / "table.npy").read_bytes()[:200])
    (tmp_path / "truncated.csv.gz").write_bytes(gzip.compress(b"1,2\n3,4\n" * 100)[:-12])
    assert main(["train", *flags.split()]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("error: ") and named in line
    assert not (tmp_path / "runs").exists()


def test_other_mistakes_get_one_line(capsys):
    assert main(["trian"]) == main(["evaluate", "nowhere"]) == 2
    assert capsys.readouterr().err.splitlines() == [
        "error: unknown command 'trian'; did you mean 'train'?",
        "error: nowhere does not exist",
    ]


@pytest.mark.parametrize(
    ("code", "unwanted"),
    [
        ("import relae_jax.cli.train", {"jax", "pandas", "sklearn"}),
        (
            "import relae_jax; relae_jax.train, relae_jax.losses",
            {"tensorflow", "sklearn", "matplotlib", "ott"},
        ),
    ],
)
def test_heavy_libraries_are_loaded_only_when_needed(code, unwanted):
    loaded = subprocess.check_output(
        [sys.executable, "-c", f"{code}; import sys; print(*sys.modules)"], text=True
    )
    assert not unwanted & set(loaded.split())


@pytest.mark.slow
@pytest.mark.optimized
def test_the_main_job_on_mnist(data_dir, tmp_path):
    flags = "--model rae --hidden --latent 64 --epochs 10 --folds 2 --sweep alpha=0,0.8 --out a"
    assert main(["train", "--data", str(data_dir / "mnist"), *flags.split()]) == 0
    assert main(["evaluate", "a", "--no-report"]) == 0
    runs = pd.read_csv(tmp_path / "a/results.csv").query("model == 'rae'")
    assert len(runs) == 4 and (runs["mse"] < 0.025).all() and (runs["error"] < 0.12).all()
