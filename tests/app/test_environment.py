"""The Python that the project asks for, and the processes that it starts."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
import papermill
import pytest

from sar_nb.app.cli import main
from sar_nb.app.runner import own_kernel
from sar_nb.core import workers

ROOT = Path(__file__).parents[2]
OLDEST = (ROOT / ".python-version").read_text().strip()
needs_make = pytest.mark.skipif(not shutil.which("make"), reason="there is no make")


def test_every_file_asks_for_the_same_python():
    assert re.fullmatch(r"3\.\d+", OLDEST)
    assert f"min_python = {OLDEST}\n" in (ROOT / "settings.ini").read_text()
    assert f"Python {OLDEST} or later" in (ROOT / "README.md").read_text()
    tools = (ROOT / "pyproject.toml").read_text()
    assert f'python_version = "{OLDEST}"' in tools
    assert f'target-version = "py{OLDEST.replace(".", "")}"' in tools


def pretend_python(path, version):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\necho {version}\n")
    path.chmod(0o755)
    return path


def planned(folder, version):
    """What `make test` would do with a Python of this version."""
    for name in ("Makefile", ".python-version", "requirements.lock", "settings.ini"):
        (ROOT / name).copy_into(folder)
    command = ["make", "--dry-run", "test", f"PYTHON={pretend_python(folder / 'python', version)}"]
    return subprocess.run(command, cwd=folder, env={"PATH": os.environ["PATH"]}, capture_output=True, text=True)


@needs_make
@pytest.mark.parametrize("version", ["3.9", "3.13"])
def test_an_old_python_gets_one_line(version, tmp_path):
    result = planned(tmp_path, version)
    (line,) = result.stderr.splitlines()
    assert result.returncode and not result.stdout
    assert f"needs Python {OLDEST} or later, and found {version}" in line


@needs_make
@pytest.mark.parametrize(("left_by", "rebuilt"), [("3.11", True), ("3.15", False)])
def test_only_another_versions_environment_is_emptied(left_by, rebuilt, tmp_path):
    pretend_python(tmp_path / ".venv/bin/python", left_by)
    assert ("--clear" in planned(tmp_path, "3.15").stdout) == rebuilt


def test_a_cluster_without_ray_is_refused_before_any_work(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(workers, "find_spec", lambda name: None)
    assert main(["run", "--out", str(tmp_path), "-p", "ray_address", "auto"]) == 2
    assert ("no build for Python 3.15" if sys.version_info >= (3, 15) else "pip install") in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


LOADER = """
from torch.utils.data import DataLoader
import sar_nb

if __name__ == "__main__":
    stream = sar_nb.Stream(sar_nb.load(), side=96)
    images, targets = next(iter(DataLoader(stream, batch_size=2, num_workers=1, collate_fn=stream.collate)))
    assert images[0].equal(stream[0][0])
    print("crops:", len(targets))
"""


def test_a_loaders_workers_start_from_a_script(tmp_path):
    (tmp_path / "train.py").write_text(LOADER)
    assert "crops: 2" in subprocess.check_output([sys.executable, tmp_path / "train.py"], text=True)


def test_a_loaders_workers_start_from_a_notebook(tmp_path):
    kernel = {"kernelspec": {"name": "python3", "language": "python", "display_name": "python3"}}
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(LOADER)], metadata=kernel)
    nbformat.write(notebook, tmp_path / "train.ipynb")
    with own_kernel():
        done = papermill.execute_notebook(tmp_path / "train.ipynb", None, progress_bar=False)
    assert "crops: 2" in done.cells[0].outputs[-1].text
