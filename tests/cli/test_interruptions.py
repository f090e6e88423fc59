"""Killed processes, and disks that take no more."""

import errno
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from wgi.cli import run
from wgi.io.files import atomic_path, staged_files

resource = pytest.importorskip("resource", reason="needs POSIX processes")


def python(code, *arguments):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=Path(__file__).parents[2]
    )


def write(path):
    with atomic_path(path) as scratch:
        scratch.write_text("whole")


def test_the_next_write_clears_a_killed_writers_scratch_but_not_a_live_ones(tmp_path):
    (tmp_path / ".wgi-mine").mkdir()
    code = """
import sys, wgi.io.files
with wgi.io.files.atomic_path(sys.argv[1]) as scratch:
    scratch.write_text("half")
    print(scratch, flush=True)
    sys.stdin.read()
"""
    with python(code, tmp_path / "theirs") as writer:
        half = Path(writer.stdout.readline().decode().strip())
        write(tmp_path / "ours")
        assert half.read_text() == "half"
        writer.kill()
    with staged_files(tmp_path) as scratch:
        (scratch / "staged").touch()
        write(tmp_path / "ours")
    assert sorted(path.name for path in tmp_path.iterdir()) == [".wgi-mine", "ours", "staged"]


def test_a_folder_that_had_stepped_aside_for_a_killed_writer_comes_back(tmp_path):
    (tmp_path / "shards" / "kept").mkdir(parents=True)
    code = """
import os, pathlib, sys, wgi.io.files
pathlib.Path.replace = lambda *paths: os._exit(9)
with wgi.io.files.atomic_path(sys.argv[1]) as scratch:
    scratch.mkdir()
"""
    with python(code, tmp_path / "shards") as writer:
        assert writer.wait() == 9 and not (tmp_path / "shards").exists()
    write(tmp_path / "other")
    assert (tmp_path / "shards" / "kept").is_dir()


def test_children_end_with_a_killed_parent():
    code = """
import os, time
from wgi.experiments.children import results
def job():
    os.write(1, b"started\\n")
    time.sleep(60)
list(results([job, job], 2, None))
"""
    with python(code) as parent:
        assert parent.stdout.readline() == b"started\n"
        parent.kill()
        # The children share this pipe, so it ends only when they all have.
        parent.communicate(timeout=30)
    assert parent.returncode == -signal.SIGKILL


@pytest.mark.parametrize(
    ("line", "room"),
    [
        ("evaluate synthetic -m mean --folds 2 --out", 0),
        ("fit synthetic -m mean -o", 0),
        ("fit synthetic -m mean -o", 100),
        ("convert synthetic", 1000),
    ],
)
def test_a_full_disk_is_one_line_that_names_the_output(line, room, tmp_path, capsys, monkeypatch):
    if not room:
        monkeypatch.setattr("wgi.read", lambda *source, **options: pytest.fail("the work began"))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        status = run([*line.split(), str(tmp_path / "out")])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    (message,) = capsys.readouterr().err.splitlines()
    assert status == 2 and str(tmp_path / "out") in message and ".wgi-" not in message
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_a_disk_that_fills_while_a_plot_is_saved_names_the_folder(tmp_path):
    from wgi.experiments.report_parts import panels

    with pytest.raises(OSError, match="No space") as raised, staged_files(tmp_path) as scratch:
        (scratch / "roc.pdf").symlink_to("/dev/full")
        with panels(scratch / "roc", 1, (1, 1)):
            pass
    assert raised.value.filename == str(tmp_path) and not list(tmp_path.iterdir())


def test_a_read_only_folder_is_noticed_before_the_fit(tmp_path, capsys, monkeypatch):
    def refuse(path, *mode):
        raise OSError(errno.EROFS, "Read-only file system", path)

    # Permissions would not stop a test that runs as root.
    monkeypatch.setattr(os, "mkdir", refuse)
    monkeypatch.setattr("wgi.read", lambda *source, **options: pytest.fail("the work began"))
    assert run(["fit", "synthetic", "-o", str(tmp_path / "m")]) == 2
    assert capsys.readouterr().err == f"error: {tmp_path / 'm'}: cannot be written (Read-only file system)\n"
