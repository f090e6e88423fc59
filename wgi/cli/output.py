"""Results on standard output; progress, notes and warnings on standard error."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from time import monotonic
from typing import Any

from wgi.core._engine.progress import listening
from wgi.core.errors import InputError
from wgi.io.files import atomic_path
from wgi.io.text import for_terminal

_SECONDS_A_LINE = 30
_PLAIN_SIGNS = {"–": "-", "±": "+/-", "²": "2"}


def note(message: str) -> None:
    print(for_terminal(message), file=sys.stderr)


def show(text: str) -> None:
    """Print a line for people, in whatever encoding standard output has."""
    print(_printable(text))


def _printable(value: object) -> str:
    encoding = sys.stdout.encoding or "utf-8"
    stand_ins = {
        ord(sign): plain for sign, plain in _PLAIN_SIGNS.items() if not sign.encode(encoding, "ignore")
    }
    return for_terminal(value).translate(stand_ins).encode(encoding, "backslashreplace").decode(encoding)


def print_json(value: Any) -> None:
    from wgi.experiments.row_store import plain

    print(json.dumps(plain(value), indent=2))


def print_table(table: Any) -> None:
    """A DataFrame in aligned columns. No cell is wrapped or cut, whatever the terminal's width."""
    from rich.box import Box
    from rich.console import Console
    from rich.table import Table

    from wgi.experiments.tables import is_numeric

    shown = Table(
        box=Box("    \n" * 2 + " -- \n" + "    \n" * 5), show_edge=False, padding=(0, 1, 0, 0), pad_edge=False
    )
    for name, column in table.items():
        shown.add_column(_printable(name), justify="right" if is_numeric(column) else "left")
    for row in table.itertuples(index=False):
        shown.add_row(*map(_printable, row))
    console = Console(width=sys.maxsize, height=1, markup=False, emoji=False)
    for line in console.render_lines(shown, pad=False):
        print("".join(part.text for part in line).rstrip())


def emit_rows(tables: Iterable[Any], output: Path | None, as_json: bool) -> None:
    """DataFrames with the same columns, as one CSV table or JSON list, to a file or standard output."""
    if output is None:
        try:
            sys.stdout.writelines(_text_of(tables, as_json, terminal=sys.stdout.isatty()))
        except UnicodeEncodeError as error:
            # A stand-in would change an id or a label in data that a program will read.
            raise InputError(
                f"standard output is in {sys.stdout.encoding}, which lacks {error.object[error.start]!a}: "
                "write a file with -o, or use --json"
            ) from None
        return
    with atomic_path(output) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        file.writelines(_text_of(tables, as_json))


def _text_of(tables: Iterable[Any], as_json: bool, *, terminal: bool = False) -> Iterator[str]:
    from wgi.experiments.row_store import plain
    from wgi.experiments.tables import csv_table

    for index, table in enumerate(tables):
        if as_json:
            rows = ",\n".join(json.dumps(plain(row)) for row in table.to_dict("records"))
            yield (",\n" if index else "[\n") + rows
        else:
            yield csv_table(table, header=index == 0, terminal=terminal)
    yield "\n]\n" if as_json else ""


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[int, int], None]]:
    """A function of (done, total) that moves a bar, where standard error is a terminal.

    The passes of a long fit show beside it or, with no terminal, as a line now and then.
    """
    from rich import progress
    from rich.console import Console

    console = Console(stderr=True)
    text = progress.TextColumn("{task.description}", markup=False)
    columns = text, progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeElapsedColumn()
    with progress.Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task(for_terminal(title), total=None)
        last_line = monotonic()

        def show_pass(message: str) -> None:
            nonlocal last_line
            bar.update(task, description=for_terminal(f"{title}: {message}"))
            if not console.is_terminal and monotonic() - last_line > _SECONDS_A_LINE:
                last_line = monotonic()
                note(f"{title}: {message}")

        with listening(show_pass):
            yield lambda done, total: bar.update(task, completed=done, total=total)
