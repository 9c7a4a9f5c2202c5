"""Every config under configs/ is accepted as it is, and the papers' configs state their whole protocols."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from relae_jax import load_data
from relae_jax.cli import main
from relae_jax.cli.parsing import run_config
from relae_jax.data.readers import is_name
from relae_jax.metrics import METRICS
from relae_jax.models import get_model
from relae_jax.study.plan import make_plan

FOLDER = Path(__file__).parents[1] / "configs"
CONFIGS = sorted(
    path.relative_to(FOLDER).as_posix() for path in FOLDER.rglob("*.py") if path.parent.name != "examples"
)
PAPERS = [name for name in CONFIGS if name.startswith(("relational/", "wasserstein/"))]
# The rest hold no other kind of study or figure, so their steps are traced and not compiled.
TRAINED = ["relational/alpha_mnist.py", "wasserstein/table.py", "wasserstein/depth_width.py", "best/mnist.py"]

NETWORK = {"network", "latent", "activation", "code_activation", "output", "tied", "init", "loss", "units"}
TRAINING = {"folds", "scaling", "optimizer", "schedule", "learning_rate", "batch_size", "epochs"}


def read_study(name):
    return run_config(FOLDER / name)["study"]


def values(study, name):
    return {run[name] for run in study.combinations()}


@pytest.fixture(scope="module")
def tiny_images(tmp_path_factory):
    digits, path = load_data("digits"), tmp_path_factory.mktemp("data") / "tiny.npz"
    rows = np.flatnonzero(digits.y < 3)[:150]
    np.savez(path, x=digits.x[rows], y=digits.y[rows])
    return path


def tiny_flags(study):
    """One epoch of every model, with two values on the first other axis and one on the rest."""
    flags = ["--epochs", "1", "--seed", "0", "--folds", "None"]
    others = [name for name in study.sweep if name not in ("data", "model", "seed", "folds", "epochs")]
    axes = []
    for position, name in enumerate(others):
        kept = study.sweep[name][: 1 if position else 2]
        texts = ("x".join(map(str, value)) or "none" if isinstance(value, tuple) else value for value in kept)
        axes.append(f"{name}={','.join(map(str, texts))}")
    return [*flags, "--sweep", *axes] if axes else flags


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in CONFIGS if name not in TRAINED])
def test_a_configs_steps_can_be_traced(name, tiny_images, capsys):
    flags = ["--data", str(tiny_images), "--dry-run", *tiny_flags(read_study(name))]
    assert main(["train", str(FOLDER / name), *flags]) == 0
    assert "memory:" in capsys.readouterr().out
    assert set(run_config(FOLDER / name).get("metrics", [])) <= set(METRICS)


@pytest.mark.slow
@pytest.mark.parametrize("name", TRAINED)
def test_a_config_trains_and_is_evaluated_at_a_tiny_size(name, tiny_images, tmp_path):
    path = str(FOLDER / name)
    config = run_config(FOLDER / name)
    study, baselines = config["study"], config.get("baselines", [])
    assert main(["train", path, "--data", str(tiny_images), "--out", str(tmp_path), *tiny_flags(study)]) == 0
    assert main(["evaluate", str(tmp_path)]) == 0

    table = pd.read_csv(tmp_path / "results.csv")
    named = "model" in {*study.settings, *study.axes}
    models = values(study, "model") if named else table["model"][:1]
    assert set(table["model"]) == {*models, *baselines, "majority", "raw", "pca"}
    assert (table["status"] == "done").all()
    runs = table[table["run"].notna()]
    assert np.isfinite(runs[["mse", "error", "auc", *config.get("metrics", [])]]).all(axis=None)
    assert (runs["uses_labels"] == (study.settings.get("keep_best") == "error")).all()
    assert "<img" in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("name", PAPERS)
def test_a_papers_config_names_its_data_and_relies_on_no_default(name):
    study = read_study(name)
    assert all(map(is_name, values(study, "data")))
    stated = {*study.settings, *study.axes}
    read = set().union(*(get_model(model).settings for model in values(study, "model")))
    # The quantile stands for the threshold.
    assert (NETWORK | TRAINING | read) - stated <= {"threshold", "gram_gradient"}
    assert stated & {"hidden", "depth"}


@pytest.mark.parametrize("paper", ["relational", "wasserstein"])
def test_the_configs_of_one_paper_train_alike(paper):
    studies = [read_study(name) for name in PAPERS if name.startswith(paper) and "rates" not in name]
    assert len(studies) >= 3
    for setting in (NETWORK | TRAINING) - {"latent", "code_activation"}:
        assert set.intersection(*(values(study, setting) for study in studies)), setting


@pytest.mark.parametrize("name", ["relational/alpha_mnist.py", "relational/alpha_cifar10.py"])
def test_figure_3_trains_the_models_without_alpha_once_a_fold(name):
    study = read_study(name)
    assert study.sweep["alpha"] == pytest.approx(np.arange(51) * 0.02)
    groups = make_plan(study.replace(data="digits")).groups
    assert sorted(len(group.members) for group in groups) == [10, 10, 510]
