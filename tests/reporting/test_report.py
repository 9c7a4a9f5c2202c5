import base64
import copy
import html
import re
import shutil
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import relae_jax
from relae_jax.reporting import write_report
from relae_jax.reporting.attachments import latex
from relae_jax.results.selection import score_columns


def names(folder):
    return {path.name for path in folder.glob("[!.]*")}


def with_table(results, table):
    changed = copy.copy(results)
    changed.table = table
    return changed


@pytest.fixture(scope="module")
def folder(trained, tmp_path_factory):
    return write_report(trained, tmp_path_factory.mktemp("page")).parent


def test_the_page_stands_alone_and_links_to_each_file(folder):
    page = (folder / "report.html").read_text("utf-8")
    assert all(source.startswith("data:image/svg+xml") for source in re.findall(r'src="([^"]*)', page))
    written = {f"{part}/{name}" for part in ("tables", "figures") for name in names(folder / part)}
    assert set(re.findall(r'href="([^"]*)', page)) == written
    kinds = ("sweep-alpha", "heat-map-1", "learning-curves", "reconstructions", "projections", "roc")
    assert all((folder / "figures" / f"{kind}.pdf").read_bytes().startswith(b"%PDF") for kind in kinds)
    assert "4 runs diverged (run 2, 3, 6, 7)" in page


def test_users_text_stays_text(trained, folder):
    page, dataset = (folder / "report.html").read_text("utf-8"), trained.fold(0).train.dataset
    assert not re.search("<script|<i>", page)
    assert all(text in html.unescape(page) for text in (trained.table["data"][0], *dataset.notes))
    images = [ElementTree.fromstring(base64.b64decode(code)) for code in re.findall(r'base64,([^"]*)', page)]
    drawn = {text for image in images for text in image.itertext()}
    assert drawn >= {*dataset.y, *(column.name for column in dataset.columns)}
    assert pd.read_csv(folder / "tables" / "scores.csv")["data"][0].startswith("'=w")


def test_the_csv_holds_the_means(trained, folder):
    scores = pd.read_csv(folder / "tables" / "scores.csv")
    assert scores["error"][0] == pytest.approx(trained.table["error"][:2].mean())
    assert scores["diverged"].tolist() == [0, 2, 0, 2, 0, 0, 0]


def test_latex_is_escaped():
    text = latex(pd.DataFrame({"a_b %": [r"\input{x} & $y^2$", "[1]\n#~"]}))
    assert r"a\_b \% \\" in text
    assert r"\textbackslash input\{x\} \& \$y\textasciicircum 2\$ \\" in text
    assert r"{[}1] \#\textasciitilde  \\" in text


def test_all_runs_diverged_and_stale_files_go_but_not_the_users(trained, folder, tmp_path):
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    (tmp_path / "figures" / "sweep-mine.pdf").write_text("mine")
    table = trained.table.copy()
    table.loc[table["run"].notna(), "status"] = "diverged"
    table.loc[table["run"].notna(), list(score_columns(table, ()))] = np.nan
    page = write_report(with_table(trained, table), tmp_path).read_text("utf-8")
    assert "No run has a score" in page
    assert names(tmp_path / "figures") == {"sweep-mine.pdf"}
    assert "models.csv" in names(folder / "tables") - names(tmp_path / "tables")


def test_unlabelled_images_with_nothing_held_out(tmp_path):
    images = np.random.default_rng(0).random((20, 6, 6, 3), np.float32)
    study = relae_jax.Study(data=images, model="bae", hidden=[], latent=1, epochs=1, all_rows=True)
    relae_jax.evaluate(relae_jax.train(study, tmp_path, progress=False), progress=False)
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "No rows were held out" in page
    assert "on training rows" in page
    assert names(tmp_path / "figures") == {"learning-curves.pdf", "reconstructions.pdf", "projections.pdf"}


def test_several_data_sets_are_ranked(trained, tmp_path, monkeypatch):
    monkeypatch.setattr("relae_jax.reporting.report.RUN_FIGURES", 0)
    monkeypatch.setattr("relae_jax.reporting.report.SCORE_FIGURES", 0)
    table = trained.table.assign(data=np.where(trained.table["fold"] == 0, "../a", "../b"))
    page = write_report(with_table(trained, table), tmp_path).read_text("utf-8")
    assert "3 methods on 2 data sets" in page
    assert names(tmp_path) == {"report.html", "tables", "figures"}
    assert names(tmp_path / "figures") == {"critical-difference.pdf"}
    assert pd.read_csv(tmp_path / "tables" / "ranks.csv")["mean_rank"].sum() == 6
