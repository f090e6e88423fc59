"""The `wgi` command. Each command imports what it needs when it runs, so that help appears at once."""

import os
import signal
import sys
import warnings
from collections.abc import Sequence
from typing import Annotated

import typer

from wgi import __version__
from wgi.cli import data_commands, experiment_commands, model_commands
from wgi.cli.options import with_read_options
from wgi.cli.output import note

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)

for _command in (
    experiment_commands.evaluate,
    model_commands.fit,
    model_commands.predict,
    model_commands.explain,
    data_commands.info,
    data_commands.convert,
    data_commands.verify,
    experiment_commands.bench,
):
    app.command()(with_read_options(_command))
app.command()(experiment_commands.report)


@app.callback(invoke_without_command=True)
def _top(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False,
) -> None:
    """Classify bags of feature vectors, and learn which instances matter. Try: wgi evaluate digits"""
    if version or context.invoked_subcommand is None:
        print(f"wgi {__version__}" if version else context.get_help())
        raise typer.Exit


def run(arguments: Sequence[str]) -> int:
    """Run a command line and return its exit status: 2 for a user's mistake, which gets one line."""
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *rest, **options: note(f"warning: {message}")
            status = app(list(arguments), prog_name="wgi", standalone_mode=False)
        sys.stdout.flush()
    except (KeyboardInterrupt, typer.Abort):
        status = 130
    except BrokenPipeError:
        # The reader, such as `head`, has had enough. Python must not flush to it again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except Exception as error:
        if (message := _mistake(error)) is None:
            raise
        note(f"error: {message}")
        return 2
    if status == 130:
        note("interrupted")
    return status or 0


def _mistake(error: Exception) -> str | None:
    if hasattr(error, "format_message"):
        return " ".join(error.format_message().split())
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    if isinstance(error, ValueError | OSError):
        return " ".join(str(error).split("\n"))
    return f"out of memory. {error}" if isinstance(error, MemoryError) else None


def main() -> None:
    # Being terminated removes scratch files just as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.exit(run(sys.argv[1:]))
