"""The contributor's guide, followed on a copy of the package."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
from files import ships

ROOT = Path(__file__).parents[2]
GUIDE = "\n".join(cell.source for cell in nbformat.read(ROOT / "nbs/guides/contributing.ipynb", 4).cells)
STUDY_ONLY = """
import sys
from sar_nb.app import cli, runner
from sar_nb.study import ablations
runner.run_handbook = ablations.stage
sys.exit(max(cli.main(command) for command in COMMANDS))
"""


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", GUIDE, re.MULTILINE | re.DOTALL)


def test_each_addition_is_one_module_and_one_line(tmp_path):
    shutil.copytree(ROOT / "sar_nb", tmp_path / "sar_nb")
    assert len(blocks("python")) == len(blocks("diff")) == 4
    for module, change in zip(blocks("python"), blocks("diff")):
        (tmp_path / module.splitlines()[0].removeprefix("# ")).write_text(module)
        listing, line = change.splitlines()
        path = tmp_path / listing.removeprefix("# ")
        path.write_text(re.sub(r"^(?=[\]}]$)", line[1:] + "\n", path.read_text(), count=1, flags=re.MULTILINE))
    ships(tmp_path / "my-data", 3, ("train", "val", "test"))
    commands = [shlex.split(line)[1:] for line in "".join(blocks("sh")).splitlines()]
    commands = [[*command, "--profile", "smoke"] if command[0] == "run" else command for command in commands]
    program = [sys.executable, "-c", STUDY_ONLY.replace("COMMANDS", repr(commands))]
    done = subprocess.run(
        program, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(tmp_path)}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "darker/provenance.jsonl").exists()
    assert (tmp_path / "outputs/my-data/cells/yolo11-doubled-0/scores.json").exists()
    assert (tmp_path / "as-boxes/labels/val/val0.boxes").read_text() == "30.0 30.0 60.0 40.0 ship\n"
    assert "ship" in done.stdout
