"""Executes a notebook in Jupyter, and checks what each cell shows.

usage: run_notebook.py NOTEBOOK OUTPUT [MORE_CELLS]

A cell's metadata may have `shows`, a list of regular expressions that its output must match, and `fails`, if it is to
end in an error. MORE_CELLS is a text file of cells for the same kernel: `---` divides them, and lines that start with
`//= ` and `//! fails` are that metadata.
"""

import contextlib
import queue
import re
import sys
import time
from pathlib import Path
from typing import Any

import nbformat
from nbclient import NotebookClient
from nbclient.util import run_sync

# evcxr gives a cell that panics or leaves by `?` no error status, only text on standard error.
HARMLESS = re.compile(r"\s*(Compiling|Downloading|Downloaded|Updating|Locking|Adding|Blocking) .*|\s*")


def extra_cells(path: Path) -> list[Any]:
    cells = []
    for source in path.read_text().split("\n---\n"):
        lines = source.splitlines()
        shows = [line.removeprefix("//= ") for line in lines if line.startswith("//= ")]
        code = "\n".join(line for line in lines if not line.startswith(("//= ", "//! ")))
        cells.append(
            nbformat.v4.new_code_cell(code, metadata={"shows": shows, "fails": "//! fails" in lines})
        )
    return cells


def text_of(output: Any) -> str:
    if output.output_type == "stream":
        return str(output.text)
    if output.output_type == "error":
        return "\n".join(output.traceback)
    return "".join(f"[{kind}] {content}\n" for kind, content in output.data.items())


def is_failure(output: Any) -> bool:
    if output.output_type == "stream" and output.name == "stderr":
        return not all(HARMLESS.fullmatch(line) for line in output.text.splitlines())
    return bool(output.output_type == "error")


def faults(cell: Any) -> list[str]:
    text = "".join(map(text_of, cell.outputs))
    found = [
        f"it does not show /{wanted}/"
        for wanted in cell.metadata.get("shows", [])
        if not re.search(wanted, text, re.DOTALL)
    ]
    has_failed = any(map(is_failure, cell.outputs))
    if has_failed != cell.metadata.get("fails", False):
        found.append("it failed" if has_failed else "it was to fail")
    return [f"{fault}:\n{cell.source}\n-- output --\n{text[:3000]}" for fault in found[:1]]


def take_late_output(client: Any, cell: Any, index: int) -> None:
    """evcxr may say that a cell is done before it has passed on all of the cell's standard error."""
    with contextlib.suppress(queue.Empty):
        while True:
            message = run_sync(client.kc.get_iopub_msg)(timeout=1.0)
            if message["msg_type"] == "stream":
                client.process_message(message, cell, index)


def main() -> int:
    source, output, *more = map(Path, sys.argv[1:])
    notebook = nbformat.read(source, as_version=4)
    own = len(notebook.cells)
    notebook.cells += [cell for path in more for cell in extra_cells(path)]
    client = NotebookClient(
        notebook,
        startup_timeout=600,
        timeout=1800,
        allow_errors=True,
        resources={"metadata": {"path": source.parent}},
    )
    failures = 0
    with client.setup_kernel():
        for index, cell in enumerate(notebook.cells):
            if cell.cell_type != "code":
                continue
            start = time.monotonic()
            client.execute_cell(cell, index, execution_count=client.code_cells_executed + 1)
            take_late_output(client, cell, index)
            found = faults(cell)
            failures += len(found)
            print(f"cell {index}, {time.monotonic() - start:.1f} s:", *found or ["ok"], flush=True)
    del notebook.cells[own:]
    nbformat.write(notebook, output)
    print(f"{failures} of {client.code_cells_executed} cells went wrong; the outputs are in {output}")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
