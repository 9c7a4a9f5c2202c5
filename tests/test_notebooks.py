from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def test_the_notebooks_are_found():
    assert len(NOTEBOOKS) >= 5


@each_notebook
def test_stored_as_after_one_clean_run(path):
    notebook = nbformat.read(path, 4)
    nbformat.validate(notebook)
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    outputs = [output for cell in cells for output in cell.outputs]
    assert any("image/png" in output.get("data", {}) for output in outputs)
    assert not any(output.output_type == "error" or output.get("name") == "stderr" for output in outputs)


@pytest.mark.slow
@each_notebook
def test_runs_and_shows_every_plot(path, tmp_path, monkeypatch):
    monkeypatch.delenv("MPLBACKEND", raising=False)  # the kernel then draws inline, as it does for a reader
    notebook = nbformat.read(path, 4)
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    plots = [cell for cell in notebook.cells if cell.cell_type == "code" and ".plot_" in cell.source]
    assert plots
    for cell in plots:
        assert sum("image/png" in output.get("data", {}) for output in cell.outputs) == 1, cell.source
    assert not list(tmp_path.iterdir()), "a notebook left files behind"
