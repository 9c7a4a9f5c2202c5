import csv
import shutil
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import relae_jax
from relae_jax import cli
from relae_jax.networks.network import NETWORKS
from relae_jax.results import encoding

GENERATOR = np.random.default_rng(0)
TABLE = pd.DataFrame(GENERATOR.normal(size=(60, 3)).round(3) + 0.0005, columns=["a", "b", "größe"]).round(4)
TABLE.insert(0, "sample", [f"{number:04}" for number in range(60)])
TABLE["colour"], TABLE["kind"] = GENERATOR.choice(["red", "blue"], 60), np.where(TABLE["a"] > 0, "up", "down")
TABLE.loc[3, "b"] = -999
SMALL = "--hidden --latent 2 --epochs 3 --model rae"
READING = "--label kind --ids sample --missing -999"
CODES = ["z0", "z1"]


def relae(command):
    assert cli.main(command.split()) == 0


def refused(command, capsys):
    capsys.readouterr()
    assert cli.main(command.split()) == 2
    [line] = capsys.readouterr().err.splitlines()
    return line


def encoded(command):
    relae(f"encode {command} --out features.csv")
    return pd.read_csv("features.csv", dtype={"sample": str} | dict.fromkeys(CODES, np.float32))


def expected(folder, run=0):
    return relae_jax.load(folder).model(run).encode(TABLE.replace(-999, np.nan))


@pytest.fixture(scope="module")
def studies(tmp_path_factory):
    folder = tmp_path_factory.mktemp("studies")
    TABLE.to_csv(folder / "train.csv", index=False)
    for name, flags in {
        "one": "",
        "folds": "--folds 2",
        "sweep": "--sweep learning_rate=0.01,0.1,1e30",
        "tuned": "--sweep learning_rate=1e-6,0.1,1e30 --folds 2 --validation 0.3",
    }.items():
        relae(f"train --data {folder}/train.csv {READING} {SMALL} {flags} --out {folder}/{name}")
    return folder


@pytest.fixture(autouse=True)
def workplace(studies, tmp_path, monkeypatch):
    """A folder of its own for each test, with copies of the studies, and new.csv."""
    shutil.copytree(studies, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    Path("train.csv").rename("new.csv")


@pytest.fixture
def without_training_data(studies):
    (studies / "train.csv").rename(studies / "moved.csv")
    yield
    (studies / "moved.csv").rename(studies / "train.csv")


@pytest.mark.parametrize("model", ["one", "model.safetensors"])
def test_ids_and_reading_options_are_kept_without_the_training_data(model, without_training_data):
    relae("export one --out model.safetensors")
    frame = encoded(f"{model} new.csv")
    assert list(frame) == ["sample", *CODES] and frame["sample"].tolist() == TABLE["sample"].tolist()
    np.testing.assert_array_equal(frame[CODES], expected("one"))


def test_a_new_file_has_its_own_order_and_dialect():
    other = TABLE.drop(columns="kind").iloc[:, ::-1].assign(extra=1.5)
    other.to_csv("other.csv", index=False, sep=";", decimal=",", encoding="utf-16")
    other.to_excel("other.xlsx", index=False)
    other.iloc[:1].to_csv("row.csv", index=False)
    plain = encoded("one new.csv")
    pd.testing.assert_frame_equal(encoded("one other.csv"), plain)
    pd.testing.assert_frame_equal(encoded("one other.xlsx"), plain)
    pd.testing.assert_frame_equal(encoded("one row.csv"), plain[:1])
    assert list(encoded("one new.csv --ids kind sample")) == ["sample", "kind", *CODES]


def test_a_file_with_no_header_may_lack_its_label_and_its_footer():
    lines = TABLE.to_csv(index=False, header=False, sep="|", float_format="%g")
    Path("bare.txt").write_text(lines + "checked|by|the|lab|on|Monday\n")
    flags = "--label -1 --ids 0 --missing -999 --header-rows 0 --skip-footer 1 --delimiter |"
    relae(f"train --data bare.txt {flags} {SMALL} --out bare")
    TABLE.iloc[:, :-1].to_csv("unlabelled.csv", index=False, header=False)
    for source in ("bare.txt", "unlabelled.csv", "new.csv"):
        np.testing.assert_array_equal(encoded(f"bare {source}")[CODES], expected("one"))


def test_the_training_files_layout_drops_no_row_or_id(capsys):
    Path("titled.csv").write_text(f"Lab export\n7,5\n{TABLE.to_csv(index=False)}n,60,60,60,2,2\n")
    relae(f"train --data titled.csv {READING} --skip-rows 2 --skip-footer 1 {SMALL} --out titled")
    TABLE.iloc[:, 1:].to_csv("bare.csv", index=False, header=False, columns=["a", "b", "größe", "colour"])
    TABLE.rename(columns={"sample": "tube"}).to_csv("renamed.csv", index=False)
    for source in ("new.csv", "bare.csv", "renamed.csv"):
        np.testing.assert_array_equal((frame := encoded(f"titled {source}"))[CODES], expected("one"))
    assert list(frame) == ["tube", *CODES]
    Path("gap.csv").write_text("a,b,größe,colour\n1,2,3,red\n,,,\n3,2,1,red\n")
    assert len(encoded("titled gap.csv")) == 2 and "1 blank row skipped" in capsys.readouterr().out
    Path("bad.csv").write_text(TABLE.to_csv(index=False) + "0060,oops,1,1,red,up\n")
    assert "'oops'" in refused("encode titled bad.csv --out features.csv", capsys)


def test_a_transposed_file_is_remembered_only_where_it_fits():
    TABLE.set_index("sample").add_prefix("s", axis=0).T.to_csv("wide.csv")
    relae(f"train --data wide.csv --transpose --label kind --missing -999 {SMALL} --out wide")
    for source in ("wide.csv", "new.csv"):
        np.testing.assert_array_equal(encoded(f"wide {source}")[CODES], expected("one"))


def test_a_file_on_another_scale(capsys):
    numbers = TABLE.replace(-999, np.nan).select_dtypes("number")
    for factor in (1000, 0.001):
        TABLE.assign(**numbers * factor).to_csv("scaled.csv", index=False)
        assert "another scale" in refused("encode one scaled.csv --out features.csv", capsys)
    TABLE.assign(a=TABLE["a"] + 273).to_csv("kelvin.csv", index=False)
    assert len(encoded("one kelvin.csv")) == 60 and "check the units: a" in capsys.readouterr().out


def test_damaged_weights_are_refused(capsys):
    relae("export one --out model.safetensors")
    for model, path in (("model.safetensors",) * 2, ("one", "one/groups/0/outcome.safetensors")):
        Path(path).write_bytes(Path(path).read_bytes()[:-40] + b"\x3f" * 40)
        assert "damaged" in refused(f"encode {model} new.csv --out features.csv", capsys)


def test_the_formats_agree_across_blocks(monkeypatch):
    monkeypatch.setattr("relae_jax.data.blocks.BLOCK_VALUES", 50)
    frame = encoded("one new.csv")
    relae("encode one new.csv --out new/features.parquet")
    relae("encode one new.csv --out features.npy")
    pd.testing.assert_frame_equal(pd.read_parquet("new/features.parquet"), frame, check_dtype=False)
    np.testing.assert_array_equal(np.load("features.npy"), expected("one"))
    relae("encode one new.csv --out features.h5ad")
    cells = pytest.importorskip("anndata").read_h5ad("features.h5ad")
    assert (list(cells.obs_names), list(cells.var_names)) == (TABLE["sample"].tolist(), CODES)
    np.testing.assert_array_equal(cells.X, expected("one"))
    np.testing.assert_array_equal(frame[CODES], expected("one"))


@pytest.mark.parametrize("storage", ["python", "pyarrow"])
def test_ids_stay_text(storage):
    texts = ["=1+1", "+x", "@SUM(A1)", "-2+3", "a\r=b", 'say "hi", twice', "-7"]
    TABLE[:7].join(pd.DataFrame({"=id": texts, "self": "me", "z0": "mine"})).to_parquet("odd.parquet")
    with pd.option_context("mode.string_storage", storage):
        relae("encode one odd.parquet --ids =id self z0 --out features.csv")
        relae("encode one odd.parquet --ids =id --out features.parquet")
    with Path("features.csv").open(newline="") as file:
        header, *rows = csv.reader(file)
    assert header == ["'=id", "self", "z0.1", *CODES]
    assert [row[0] for row in rows] == [f"'{text}" for text in texts[:4]] + texts[4:]
    assert pd.read_parquet("features.parquet")["=id"].tolist() == texts


@pytest.mark.parametrize("choice", ["--run 1", "--where learning-rate=0.1"])
def test_a_run_is_chosen_by_number_or_settings(choice, capsys):
    np.testing.assert_array_equal(encoded(f"sweep new.csv {choice}")[CODES], expected("sweep", 1))
    assert "run 1 (learning_rate=0.1)" in capsys.readouterr().out


@pytest.mark.parametrize(("choice", "metric"), [("", "error"), ("--best mse", "mse"), ("--best auc", "auc")])
def test_the_best_run_is_chosen_on_validation_rows(choice, metric, capsys):
    before = encoded(f"tuned new.csv {choice}")
    assert f"on validation rows ({metric}" in capsys.readouterr().out
    table = relae_jax.evaluate("tuned", report=False, progress=False).table.query("run < 4")
    costs = table[f"val_{metric}"] * (-1 if metric == "auc" else 1)
    rate = costs.groupby(table["learning_rate"]).mean().idxmin()
    run = costs[table["learning_rate"] == rate].idxmin()
    np.testing.assert_array_equal(before[CODES], expected("tuned", run))

    saved = pd.read_csv("tuned/results.csv")
    saved[metric] = (saved["run"] == run) ^ (metric == "auc")  # held-out scores have no say
    saved.to_csv("tuned/results.csv", index=False)
    pd.testing.assert_frame_equal(encoded(f"tuned new.csv {choice}"), before)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("sweep new.csv", "--run 0 or --where learning_rate=0.01"),
        ("folds new.csv", "relae export --all-rows"),
        ("sweep new.csv --best mse", "--validation"),
        ("sweep new.csv --run 2", "diverged"),
        ("sweep new.csv --run 7", "0 to 2"),
        ("sweep new.csv --where learning_rate", "name=value"),
        ("sweep new.csv --where fold=x", "needs a number"),
        ("sweep new.csv --where alpah=1", "did you mean 'alpha'"),
        ("tuned new.csv --best eror", "did you mean 'error'"),
        ("tuned new.csv --best r2", "no labels"),
        ("one short.csv", "lacks 'b'"),
        ("one absent.csv", "does not exist"),
        ("absent new.csv", "does not exist"),
        ("new.csv one", "not a model"),
        ("model.safetensors new.csv --run 0", "one model"),
    ],
)
def test_mistakes_get_one_line(arguments, message, capsys):
    TABLE.drop(columns="b").to_csv("short.csv", index=False)
    relae("export one --out model.safetensors")
    assert message in refused(f"encode {arguments} --out features.csv", capsys)
    assert not list(Path().glob("features*"))


def test_inputs_and_models_are_never_overwritten(studies, capsys):
    relae("export one --out model.safetensors")
    shutil.copy("model.safetensors", "model.npy")
    Path("link.csv").symlink_to("new.csv")
    Path("one/results.csv").write_text("run\n")
    before = {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
    for command in (
        "encode one link.csv --out one/../new.csv",
        "encode model.npy new.csv --out model.npy",
        "encode one new.csv --out one/study.json",
        "encode one new.csv --out one/results.csv",
        f"encode one new.csv --out {studies}/train.csv",
        f"encode model.safetensors new.csv --out {studies}/train.csv",
        f"encode model.safetensors {studies}/train.csv --out new.csv",
        "export one --out new.csv",
        "export one --out one/groups/0/outcome.safetensors",
    ):
        refused(command, capsys)
    assert before == {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def test_a_failed_write_leaves_the_old_file(monkeypatch, capsys):
    def fill_the_disk(path, frames, shape):
        path.write_text("half")
        raise OSError(28, "No space left on device")

    Path("features.csv").write_text("old")
    monkeypatch.setitem(encoding.WRITERS, ".csv", fill_the_disk)
    assert "No space left" in refused("encode one new.csv --out features.csv", capsys)
    assert [path.read_text() for path in Path().glob("features*")] == ["old"]


@pytest.mark.parametrize(("study", "rate"), [("folds", ""), ("tuned --best mse", "--learning-rate 0.1")])
def test_export_trains_on_all_rows(study, rate, without_training_data):
    relae(f"export {study} --all-rows --data new.csv --out final.safetensors")
    relae(f"train --data new.csv {READING} {SMALL} {rate} --all-rows --out all")
    np.testing.assert_array_equal(encoded("final.safetensors new.csv")[CODES], expected("all"))


def test_a_config_registers_the_network(capsys):
    Path("own.py").write_text(
        "import flax.linen as nn, relae_jax\n"
        "relae_jax.register_network('own', lambda a: nn.Dense(a.latent), lambda a: nn.Dense(a.features))\n"
        "study = relae_jax.Study(network='own')\n"
    )
    relae(f"train own.py --data new.csv {READING} {SMALL} --out own")
    codes = expected("own")
    for command in ("export own --out own.safetensors", "encode own.safetensors new.csv --out features.npy"):
        del NETWORKS["own"]
        assert "--config" in refused(command, capsys)
        relae(f"{command} --config own.py")
    del NETWORKS["own"]
    np.testing.assert_array_equal(np.load("features.npy"), codes)


@pytest.mark.parametrize("trained_on", ["pictures", "bytes.npy"])
def test_every_picture_of_a_folder_is_encoded(trained_on, monkeypatch, tmp_path):
    monkeypatch.setenv("RELAE_CACHE_DIR", str(tmp_path / "cache"))
    images = GENERATOR.integers(256, size=(12, 6, 8), dtype=np.uint8)
    names = [f"{part}/{kind}/{i}.png" for part in ("train", "test") for kind in "ab" for i in range(3)]
    for name, image in zip(names, images, strict=True):
        Path("pictures", name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(Path("pictures", name))
    np.save("bytes.npy", images)
    relae(f"train --data {trained_on} {SMALL} --batch-size 6 --out seeing")
    codes = relae_jax.load("seeing").model().encode(images)
    frame = encoded("seeing pictures")
    assert frame["file"].tolist() == names and frame["split"].tolist() == ["train"] * 6 + ["test"] * 6
    np.testing.assert_allclose(frame[CODES], codes, atol=1e-5)
    Image.fromarray(images[0]).convert("RGB").save("colour.png")
    np.testing.assert_allclose(encoded("seeing colour.png")[CODES], codes[:1], atol=1e-5)


def test_a_mapped_file_is_never_copied_whole():
    np.save("few.npy", GENERATOR.random((20, 200), np.float32))
    np.lib.format.open_memmap("many.npy", "w+", np.float32, (100_000, 200)).flush()
    relae(f"train --data few.npy {SMALL} --out wide")
    relae("encode wide few.npy --out features.npy")
    tracemalloc.start()
    relae("encode wide many.npy --out features.npy")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.load("features.npy").shape == (100_000, 2) and peak < Path("many.npy").stat().st_size / 4
