"""The site's build, on a handbook of a few pages. `make docs` builds the real one."""

import shutil
from pathlib import Path

import nbformat
import pytest
import yaml
from files import put
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output

from sar_nb.app.site.build import build_site, check_target, executed_copy
from sar_nb.app.site.checks import faults
from sar_nb.core.errors import InputError
from sar_nb.study.run import Run

NBS = Path(__file__).parents[2] / "nbs"


def put_notebook(root, name, text, *cells):
    cells = [new_markdown_cell(text), *(new_code_cell(cell) if isinstance(cell, str) else cell for cell in cells)]
    metadata = {"kernelspec": {"name": "python3", "language": "python", "display_name": "python3"}}
    put(root, name, nbformat.writes(new_notebook(cells=cells, metadata=metadata)))


@pytest.fixture
def handbook(tmp_path):
    """A folder of notebooks, and a run that has executed its one chapter."""
    source, run = tmp_path / "checkout" / "nbs", Run.at(tmp_path / "night", profile="smoke")
    config = yaml.safe_load((NBS / "_quarto.yml").read_text())
    config["website"]["sidebar"]["contents"] = [{"section": "Chapters", "contents": ["01_data.ipynb"]}]
    put(source, "_quarto.yml", yaml.safe_dump(config))
    shutil.copy(NBS / "styles.scss", source)
    put_notebook(source, "01_data.ipynb", "# 1. Data", "raise SystemExit('a chapter is not executed again')")
    injected = new_code_cell(f"out = {str(run.path)!r}", metadata={"tags": ["injected-parameters"]})
    printed = new_code_cell("stage()", outputs=[new_output("stream", name="stdout", text=f"Wrote {run.path}/dataset")])
    put_notebook(run.path, "notebooks/01_data.ipynb", "# 1. Data\n\n> Pixels.\n\n$$a^2$$", injected, printed)
    put(run.path, "notebooks/.01_data.done", "key")
    exported = "#| export\ndef answer():\n    return 6 * 7"
    picture = "import matplotlib.pyplot as plt\n\nprint(answer())\nplt.plot([1, 2]);"
    table = "import pandas as pd\n\npd.DataFrame({'class': ['```<b>tank']})"
    put_notebook(
        source, "index.ipynb", "# Home\n\n[Data](01_data.ipynb)", "#| default_exp home", exported, picture, table
    )
    return source, run


@pytest.mark.skipif(not shutil.which("quarto"), reason="there is no quarto on the PATH")
def test_pages_show_what_was_executed(handbook, tmp_path):
    build_site(*handbook, site := tmp_path / "site")
    chapter, home = ((site / name).read_text() for name in ("01_data.html", "index.html"))
    assert "Wrote RUN/dataset" in chapter and "<math" in chapter and str(tmp_path) not in chapter
    assert "<code>42" in home and "answer" in home and "<img" in home and "Line2D" not in home
    assert "```&lt;b&gt;tank" in home and "<table" in home
    assert "#|" not in home and "default_exp" not in home
    assert "come from a smoke run" in home and "simulated data" in home
    check_target(site)


def test_a_failing_cell_fails_the_build(handbook, tmp_path):
    source, run = handbook
    put_notebook(source, "base/wrong.ipynb", "# Wrong", "assert 1 + 1 == 3")
    with pytest.raises(InputError, match=r"failed: base.wrong.ipynb\.$"):
        executed_copy(source, tmp_path / "copy" / "nbs", run)


def test_a_folder_of_the_users_is_not_replaced(handbook, tmp_path):
    put(tmp_path, "mine/.nojekyll", "")
    with pytest.raises(InputError, match="not this site"):
        check_target(tmp_path / "mine")


@pytest.mark.parametrize(
    ("html", "fault"),
    [
        ('<a href="other.html#gone">', "broken link"),
        ('<a href="other.ipynb">', "broken link"),
        ('<img alt="Outside" src="../outside.html">', "broken link"),
        ('<img src="other.html">', "alt text"),
        ('<script src="https://example.org/maths.js"></script>', "loads"),
        ("<!-- never closed", "cut short"),
        ("<pre>/srv/night/dataset</pre>", "names /srv/night"),
    ],
)
def test_each_kind_of_fault_is_found(tmp_path, html, fault):
    put(tmp_path, "outside.html", "")
    put(tmp_path, "site/other.html", '<h2 id="page-end"><a href="other.html#page-end"><a href="https://example.org">')
    put(tmp_path, "site/index.html", f'{html}<i id="page-end">')
    (found,) = faults(tmp_path / "site", ["/srv/night"])
    assert fault in found
