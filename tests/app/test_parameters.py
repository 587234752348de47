"""A parameter either acts or is refused."""

import nbformat
import papermill
import pytest
from files import put, ships

import sar_nb
from sar_nb.app.cli import main
from sar_nb.app.handbook import chapters
from sar_nb.study.chapter import _assigned, chapter_run

CALLS = {
    "format.*sar_nb.save": lambda root: sar_nb.augment(root, format="coco"),
    "unit.*already loaded": lambda root: sar_nb.augment(sar_nb.load(root), unit="db"),
    "updates.*sar-nb run": lambda root: sar_nb.augment(root, updates=3),
    "n has no effect": lambda root: sar_nb.load(root, n=3),
    "shots has no effect": lambda root: sar_nb.save(sar_nb.augment(root, 1), root.parent / "out", shots=1),
    "crop.*side": lambda root: sar_nb.Stream(sar_nb.load(root), crop=64),
}


@pytest.mark.parametrize("message", CALLS)
def test_a_function_refuses_what_it_would_ignore(message, tmp_path):
    with pytest.raises(sar_nb.InputError, match=message):
        CALLS[message](ships(tmp_path / "data", 2))


def test_a_command_refuses_an_option_and_names_what_it_skips_in_a_file(tmp_path, capsys):
    command = ["augment", str(ships(tmp_path / "data", 2)), "--out", str(tmp_path / "out"), "-n", "1"]
    assert main([*command, "-p", "updates", "3"]) == 2 and "no effect" in capsys.readouterr().err
    assert main([*command, "-f", str(put(tmp_path, "study.yaml", "updates: 3"))]) == 0
    assert "no effect here: updates" in capsys.readouterr().err


def after(*cells):
    variables = {"In": [*cells, "run = chapter_run(globals())"]}
    for cell in cells:
        exec(cell, variables)
    return chapter_run(variables).params


@pytest.mark.parametrize("first", ["", "# My study\n", "import numpy as np\n"])
def test_a_parameters_cell_takes_ranges_numpy_numbers_and_comments(first):
    cell = f"{first}import numpy\nout = 'demo'\nseeds = range(3)\nupdates = numpy.int64(7)\nlabel_fraction = 0.5"
    params = after(cell)
    assert (params.seeds, params.updates, params.label_fraction) == ((0, 1, 2), 7, 0.5)


def test_a_value_that_no_parameter_can_hold_is_refused():
    with pytest.raises(sar_nb.InputError, match="updates"):
        after("out = 'demo'\nupdates = object()")


@pytest.mark.parametrize("chapter", chapters(), ids=lambda path: path.stem)
def test_no_lesson_rebinds_a_parameter(chapter):
    cells = [cell for cell in nbformat.read(chapter, 4).cells if cell.cell_type == "code"]
    lessons = [cell.source for cell in cells if "parameters" not in cell.metadata.get("tags", ())]
    assert not set(papermill.inspect_notebook(chapter)) & set().union(*map(_assigned, lessons))
