"""What `wgi evaluate`, `wgi bench` and `wgi report` share."""

from pathlib import Path
from typing import Annotated, Any

import typer

import wgi
from wgi.cli.output import note
from wgi.core.errors import InputError

BRACKETS = "Options go in brackets, where a list sweeps: NAME[key=1,other=[1,2]]."

Out = Annotated[
    Path | None, typer.Option("--out", "-o", metavar="DIR", help="A folder for rows, tables and plots.")
]
Rerun = Annotated[bool, typer.Option("--rerun", help="Repeat the work that --out already holds.")]
Width = Annotated[float | None, typer.Option(metavar="INCHES", help="Each figure's width.")]
Font = Annotated[str | None, typer.Option(metavar="NAME", help="The figures' font, such as serif.")]
FontSize = Annotated[
    float | None, typer.Option(metavar="POINTS", help="The figures' type size; 8 by default.")
]
Math = Annotated[
    bool, typer.Option("--math", help="Set what stands between dollar signs in names as mathematics.")
]
Rename = Annotated[
    list[str] | None,
    typer.Option(metavar="'OLD -> NEW'", help="Another name to show in the tables and plots."),
]


def draw(folder: Path, look: Any, **choices: Any) -> None:
    written = wgi.report(folder, **vars(look), **choices)
    note(f"wrote {', '.join(path.name for path in written)} to {folder}")


def look_of(given: dict[str, Any], out: Path | None) -> Any:
    """The `Look` that a command's options ask for."""
    from wgi.experiments.report_parts import Look

    names = {}
    for text in given["rename"] or []:
        old, _, new = map(str.strip, text.partition("->"))
        if not (old and new):
            raise InputError(f"--rename takes 'OLD -> NEW', not {text!r}")
        names[old] = new
    curves = (tuple(given.get(option) or ()) for option in ("x", "y", "table"))
    look = Look(given["width"], given["font"], given["font_size"], given["math"] or None, names, *curves)
    if out is None and look.needs_files:
        raise InputError(
            "--width, --font, --font-size, --math, --rename, --x and --y are for the files of --out"
        )
    look.check()
    return look
