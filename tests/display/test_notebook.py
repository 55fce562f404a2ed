"""Results and tables show in a notebook, and the tutorial notebook runs."""

import base64
import re

import nbformat
import numpy as np
from nbclient import NotebookClient
from support import ROOT

from tmpb_probe.probes import Result, Table


def test_the_tutorial_runs_and_shows_what_it_says(tmp_path, monkeypatch):
    notebook = nbformat.read(ROOT / "docs" / "tutorial.ipynb", as_version=4)
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert not any(cell.outputs or cell.execution_count for cell in code)
    folder = tmp_path / "empty"
    folder.mkdir()
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    monkeypatch.delenv("MPLBACKEND", raising=False)
    NotebookClient(notebook, resources={"metadata": {"path": str(folder)}}).execute()

    def shown(source, kind):
        cell = next(cell for cell in code if source in cell.source)
        return "".join(output.get("data", {}).get(kind, "") for output in cell.outputs)

    assert "<table" in shown("run = tp.record", "text/html")
    values = shown("probes.values(run)", "text/html")
    assert "prefers a worse door" in values
    (image,) = re.findall(r'<img src="data:image/png;base64,(.*?)"', values)
    assert base64.b64decode(image).startswith(b"\x89PNG")
    assert "<th>credit</th>" in shown("credit.tables", "text/html")
    assert "paired difference" in shown("probes.shocks", "text/html")
    assert shown("plt.subplots", "image/png")
    printed = "".join(output.get("text", "") for output in code[-1].outputs)
    assert re.search("^Most seeds prefer a worse door.*\nIn no cell", printed, re.M)
    assert not list(folder.iterdir())


def test_a_long_table_shows_its_first_rows_and_its_length():
    table = Table({"door": ["<b>"] * 5000}, {"credit": np.arange(5000.0)})
    for shown in (table._repr_html_(), repr(table)):
        assert "The first 30 of 5,000 rows." in shown
        assert "29" in shown
        assert "31" not in shown
    assert "<b>" not in table._repr_html_()


def test_a_result_with_nothing_to_draw_still_shows():
    runs = [{"seed": 0, "file": None, "status": "finished", "metrics": {}}]
    result = Result("credit", {"gap": None}, {"gap": "it <rained>"}, runs=runs)
    assert "No gap: it &lt;rained&gt;." in result._repr_html_()
    assert "<img" not in result._repr_html_()
