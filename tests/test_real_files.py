"""Every real data set, from its file to results.csv with flags alone."""

import json

import numpy as np
import pandas as pd
import pytest

from relae_jax import cli
from relae_jax.evaluation import baselines, labels

pytestmark = pytest.mark.slow

# The arguments after --data: (training rows, *one row's shape), test rows, classes (0 for numeric targets).
SETS = {
    "mnist": ((60_000, 28, 28), 10_000, 10),
    "cifar10-jpeg.tar.xz": ((50_000, 32, 32, 3), 10_000, 10),
    "uci/iris/iris.data --label -1": ((150, 4), 0, 3),
    "uci/hepatitis/hepatitis.data --label 0": ((155, 19), 0, 2),
    "uci/dermatology/dermatology.data --label -1": ((366, 34), 0, 6),
    "uci/primary_tumor/primary-tumor.arff": ((339, 17), 0, 21),
    "uci/arrhythmia/arrhythmia.data --label -1": ((452, 279), 0, 13),
    "uci/madelon/madelon_train.data.gz --labels uci/madelon/madelon_train.labels"
    " --test uci/madelon/madelon_valid.data --test-labels uci/madelon/madelon_valid.labels": (
        (2_000, 500),
        600,
        2,
    ),
    "uci/secom/secom.data.gz --labels uci/secom/secom_labels.data": ((1_567, 590), 0, 2),
    "uci/isolet/isolet1+2+3+4.data.gz --label -1 --test uci/isolet/isolet5.data.gz": (
        (6_238, 617),
        1_559,
        26,
    ),
    "uci/cnae9/cnae-9.arff.gz": ((1_080, 856), 0, 9),
    "uci/musk1/clean1.data --label -1 --group 0": ((476, 166), 0, 2),
    "uci/semeion/semeion.data --label 256:266": ((1_593, 256), 0, 10),
    "uci/ionosphere/ionosphere.data --label -1": ((351, 34), 0, 2),
    "uci/sonar/sonar.all-data --label -1": ((208, 60), 0, 2),
    "uci/glass/glass.data --label -1": ((214, 9), 0, 6),
    "uci/lsvt/LSVT_voice_rehabilitation.xlsx --label Binary_response": ((126, 310), 0, 2),
    "other/pbmc68k_reduced.h5ad --label bulk_labels": ((700, 765), 0, 10),
    "other/winequality-red.csv --label quality": ((1_599, 11), 0, 6),
    "other/Residential-Building-Data-Set.xlsx --label 107:109": ((372, 107), 0, 0),
}
QUICK = ["--epochs", "1", "--hidden", "--latent", "4"]


@pytest.mark.parametrize("flags", SETS, ids=lambda flags: flags.split()[0].split("/")[-1])
def test_from_file_to_results(flags, data_dir, tmp_path, monkeypatch):
    for module in (labels, baselines):  # fitting on all of the pixels of CIFAR would take minutes
        monkeypatch.setattr(module, "FIT_VALUES", 2_000_000)
    monkeypatch.chdir(data_dir)
    shape, test_rows, classes = SETS[flags]
    source, *options = (word.replace("Binary_", "Binary ") for word in flags.split())
    study = tmp_path / "study"
    if not any(name in source for name in ("tumor", "secom", "lsvt", "Residential")):
        options += ["--model", "bae"]  # it compiles sooner; the awkward tables keep the default model
    assert cli.main(["train", "--data", f"./{source}", *options, *QUICK, "--out", str(study)]) == 0
    assert cli.main(["evaluate", str(study), "--no-report"]) == 0

    assert tuple(json.loads((study / "study.json").read_text())["data"][0]["shape"]) == shape
    table = pd.read_csv(study / "results.csv").set_index("model")
    [run] = table[table["run"].notna()].itertuples()
    assert run.status == "done" and np.isfinite([run.mse, run.error if classes else run.r2]).all()
    if classes:  # always naming one class is right for just that class
        assert table["balanced_accuracy"]["majority"] >= 1 / classes - 1e-6

    assert cli.main(["encode", str(study), f"./{source}", "--out", str(tmp_path / "codes.npy")]) == 0
    codes = np.load(tmp_path / "codes.npy")
    assert codes.shape == (shape[0] + (test_rows if len(shape) > 2 else 0), 4) and np.isfinite(codes).all()
