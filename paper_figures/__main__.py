"""The command line."""

import argparse
import sys
from pathlib import Path
from typing import Any

import wgi
from paper_figures import output
from paper_figures.common import TWO_COLUMNS
from paper_figures.data import CLASSES, LABELS, NUMBERS, Settings, Takes
from paper_figures.gallery import write_gallery
from wgi.io.text import for_terminal

# Narrower than this, the panels' labels collide.
LEAST_WIDTH = 5.5
MOST_WIDTH = 20.0


def main(arguments: list[str] | None = None) -> int:
    scripts = output.find_scripts()
    options = _parser(list(scripts)).parse_args(arguments)
    try:
        settings = _checked_settings(options, list(scripts))
        look = _checked_look(options)
        names = _available(options, scripts, settings)
        if options.public:
            _fetch([scripts[name] for name in names], settings)
        for name in names:
            if not options.redraw and (note := output.compute(name, scripts[name], settings, options.out)):
                print(for_terminal(f"note: {name}: {note}"), file=sys.stderr)
            output.draw(name, scripts[name], options.out, **look)
            print(options.out / f"{name}.pdf", flush=True)
        if options.gallery:
            write_gallery(scripts, options.out, options.gallery, names)
    except (ValueError, OSError) as error:
        print(for_terminal(f"error: {error}"), file=sys.stderr)
        return 2
    return 0


def _fetch(scripts: list[Any], settings: Settings) -> None:
    """A public set that cannot be had stops the run before any figure is replaced."""
    for script in scripts:
        if isinstance(script.DATA, Takes):
            script.DATA.choose(settings)


def _available(options: argparse.Namespace, scripts: dict[str, Any], settings: Settings) -> list[str]:
    """The figures to draw. One that lacks something is skipped, unless it was asked for by name."""
    names = []
    for name in options.names or scripts:
        is_stored = options.redraw and (options.out / f"{name}.run.csv").is_file()
        if is_stored or not (reason := getattr(scripts[name], "lacks", lambda _: "")(settings)):
            names.append(name)
        elif options.names:
            raise ValueError(f"{name} cannot be drawn: {reason}")
        else:
            print(f"note: {name} is skipped: {reason}", file=sys.stderr)
    return names


def _parser(names: list[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m paper_figures", description="Draw the method's claims.")
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help=f"all by default: {', '.join(names)}")
    add("--out", type=Path, default=Path("figures"), metavar="DIR", help="default: figures")
    add("--data", action="append", default=[], help="what wgi reads, or a folder of .npz sets; repeatable")
    add("--task", choices=[CLASSES, LABELS, NUMBERS], help="of --data, where the file does not say")
    add("--public", action="store_true", help="download public sets for the figures that use them")
    add("--reviews", type=Path, metavar="CSV", help="for tokens: columns text and label, of two classes")
    add("--quick", action="store_true", help="shrink the work")
    add("--redraw", action="store_true", help="draw from the numbers stored in DIR")
    add("--width", type=float, default=TWO_COLUMNS, metavar="INCHES", help="of your page's text; default: 7")
    add("--font", metavar="FAMILY", help="such as STIXGeneral; default: that of your matplotlibrc")
    add("--gallery", type=Path, metavar="DOCS", help="also put the figures on the page DOCS/figures.md")
    return parser


def _checked_settings(options: argparse.Namespace, known: list[str]) -> Settings:
    if unknown := [name for name in options.names if name not in known]:
        raise ValueError(f"there is no figure {unknown[0]!r}: choose from {', '.join(known)}")
    if options.redraw and (options.data or options.public or options.reviews):
        raise ValueError("--redraw computes nothing, so it cannot add --data, --public or --reviews")
    if options.reviews and not options.reviews.is_file():
        raise ValueError(f"there is no file {options.reviews}")
    if options.task and not options.data:
        raise ValueError("--task describes --data, and there is none")
    if options.gallery and (options.quick or options.data):
        raise ValueError("the gallery needs a full run on built-in data: leave out --quick and --data")
    if options.gallery and (options.gallery / "figures").resolve() == options.out.resolve():
        raise ValueError(f"the gallery's small pictures would overwrite those in {options.out}")
    sources = [found for given in options.data for found in sorted(Path(given).glob("*.npz")) or [given]]
    settings = Settings(options.quick, tuple(sources), options.public, options.task, options.reviews)
    # Data that cannot be read stops the run before any figure is replaced.
    settings.offered(())
    return settings


def _checked_look(options: argparse.Namespace) -> dict[str, Any]:
    if not LEAST_WIDTH <= options.width <= MOST_WIDTH:
        raise ValueError(
            f"--width is that of the whole text, from {LEAST_WIDTH} to {MOST_WIDTH:g} inches, "
            f"not {options.width:g}; a figure of one column takes half"
        )
    with wgi.plots.style(font=options.font):
        return {"width": options.width, "font": options.font}


if __name__ == "__main__":
    sys.exit(main())
