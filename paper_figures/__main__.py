"""The command line."""

import argparse
import sys
from pathlib import Path

from paper_figures import output
from paper_figures.common import Settings
from paper_figures.gallery import write_gallery
from wgi.io.text import for_terminal


def main(arguments: list[str] | None = None) -> int:
    scripts = output.find_scripts()
    parser = argparse.ArgumentParser("python -m paper_figures", description="Draw the method's claims.")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"all by default: {', '.join(scripts)}")
    parser.add_argument("--out", type=Path, default=Path("figures"), metavar="DIR", help="default: figures")
    parser.add_argument("--data", type=Path, metavar="FOLDER", help="add its .npz data sets to real_data")
    parser.add_argument("--quick", action="store_true", help="shrink the work")
    parser.add_argument("--redraw", action="store_true", help="draw from the numbers stored in DIR")
    parser.add_argument("--gallery", type=Path, metavar="DOCS", help="also write the page DOCS/figures.md")
    options = parser.parse_args(arguments)
    try:
        settings = _checked_settings(options, list(scripts))
        for name in options.names or scripts:
            if not options.redraw:
                output.compute(name, scripts[name], settings, options.out)
            output.draw(name, scripts[name], options.out)
            print(options.out / f"{name}.pdf", flush=True)
        if options.gallery:
            write_gallery(scripts, options.out, options.gallery)
    except (ValueError, OSError) as error:
        print(for_terminal(f"error: {error}"), file=sys.stderr)
        return 2
    return 0


def _checked_settings(options: argparse.Namespace, known: list[str]) -> Settings:
    if unknown := [name for name in options.names if name not in known]:
        raise ValueError(f"there is no figure {unknown[0]!r}: choose from {', '.join(known)}")
    files = tuple(sorted(options.data.glob("*.npz"))) if options.data else ()
    if options.data and not files:
        raise ValueError(f"{options.data} is not a folder with .npz files")
    if options.redraw and files:
        raise ValueError("--redraw computes nothing, so it cannot add --data")
    if options.gallery and (options.quick or files):
        raise ValueError("the gallery needs a full run on built-in data: leave out --quick and --data")
    if options.gallery and (options.gallery / "figures").resolve() == options.out.resolve():
        raise ValueError(f"the gallery's small pictures would overwrite those in {options.out}")
    return Settings(options.quick, files)


if __name__ == "__main__":
    sys.exit(main())
