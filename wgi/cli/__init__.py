"""The `wgi` command. Each command imports what it needs when it runs, so that help appears at once."""

import logging
import os
import signal
import sys
import traceback
import warnings
from collections.abc import Sequence
from functools import cache
from typing import Annotated

import typer

from wgi import __version__
from wgi.cli.bench_command import bench
from wgi.cli.data_commands import convert, info, verify
from wgi.cli.experiment_commands import evaluate, report
from wgi.cli.model_commands import explain, fit, predict
from wgi.cli.options import with_read_options
from wgi.cli.output import note
from wgi.core._engine.progress import listening
from wgi.core.errors import InputError

_TRACEBACK = "--traceback"

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)

for _command in (evaluate, fit, predict, explain, info, convert, verify, bench):
    app.command()(with_read_options(_command))
app.command()(report)


@app.callback(invoke_without_command=True)
def _top(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False,
    show_traceback: Annotated[
        bool, typer.Option(_TRACEBACK, help="With any command: show where an error arose.")
    ] = False,
) -> None:
    """Classify bags of feature vectors, and learn which instances matter. Try: wgi evaluate digits"""
    if version or context.invoked_subcommand is None:
        print(f"wgi {__version__}" if version else context.get_help())
        raise typer.Exit


def run(arguments: Sequence[str]) -> int:
    """Run a command line and return its exit status. An error gets one line: 2 for a mistake, else 1."""
    earlier_show = warnings.showwarning
    # A file that is read twice gives its warnings twice.
    note_once = cache(note)
    warnings.showwarning = lambda message, *rest, **options: note_once(f"warning: {message}")
    try:
        # The switch may stand anywhere, so that it can be added to the end of a line that failed.
        words = [word for word in arguments if word != _TRACEBACK]
        with listening(note, logging.WARNING):
            status = app(words, prog_name="wgi", standalone_mode=False)
        sys.stdout.flush()
    except (KeyboardInterrupt, typer.Abort):
        status = 130
    except BrokenPipeError:
        # The reader, such as `head`, has had enough. Python must not flush to it again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except Exception as error:
        if _TRACEBACK in arguments:
            _show_traceback(error)
        if (message := _mistake(error)) is None:
            cause = f"unexpected {type(error).__name__}: {' '.join(str(error).split())}"
            note(f"error: {cause} (this may be a fault in wgi: {_TRACEBACK} shows where)")
            return 1
        note(f"error: {message}")
        return 2
    finally:
        warnings.showwarning = earlier_show
    if status == 130:
        note("interrupted")
    return status or 0


def _mistake(error: Exception) -> str | None:
    if hasattr(error, "format_message"):
        return " ".join(error.format_message().split())
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    if isinstance(error, OSError | InputError):
        return " ".join(str(error).split("\n"))
    return f"out of memory. {error}" if isinstance(error, MemoryError) else None


def _show_traceback(error: Exception) -> None:
    """With the errors that this one rewords, since the first of them is where a fault lies."""
    link: BaseException | None = error
    while link is not None:
        link.__suppress_context__ = False
        link = link.__context__
    for line in "".join(traceback.format_exception(error)).rstrip().split("\n"):
        note(line)


def main() -> None:
    # Being terminated removes scratch files just as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.exit(run(sys.argv[1:]))
