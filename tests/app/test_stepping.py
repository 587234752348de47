"""A reader steps through a chapter, and runs cells again."""

import nbformat
import pytest
from nbclient import NotebookClient

from sar_nb.app.handbook import chapters
from sar_nb.app.lab import copy_handbook
from sar_nb.app.runner import own_kernel
from sar_nb.study.run import Run


@pytest.mark.parametrize("name", [chapter.name for chapter in chapters()])
def test_every_cell_can_be_run_twice(smoke_copy, tmp_path, name):
    run = Run.open(smoke_copy)
    copy_handbook(tmp_path, run)
    notebook = nbformat.read(tmp_path / name, 4)
    code = [cell.source for cell in notebook.cells if cell.cell_type == "code"]
    again = ["run = chapter_run(globals())", f"assert run.params.model_dump() == {run.params.model_dump()!r}"]
    notebook.cells = [nbformat.v4.new_code_cell(source) for source in [*code, *again] for _ in range(2)]
    with own_kernel():
        NotebookClient(notebook, kernel_name="python3", resources={"metadata": {"path": tmp_path}}).execute()
