"""A user's `file.py:name`: when it counts as changed, and how it reaches other processes."""

import pickle
import subprocess
import sys

import pytest

from wgi.solvers.user_code import user_code


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())

    def write(name, text):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)

    return write


def test_the_version_follows_the_file_and_the_users_modules_that_it_imports(write, tmp_path, monkeypatch):
    files = {
        "own/mine.py": "import numpy, far_kit\ndef f():\n    from near_kit.steps import step",
        "own/near_kit/steps.py": "import near_sizes",
        "own/near_sizes.py": "",
        "lib/far_kit.py": "",
        "own/unrelated.py": "",
    }
    for name, text in files.items():
        write(name, text)
    monkeypatch.syspath_prepend(tmp_path / "lib")
    versions = [user_code("own/mine.py:f", "solver").version()]
    for name, text in files.items():
        write(name, text + "\nEDITED = True")
        versions.append(user_code("own/mine.py:f", "solver").version())
    assert len(set(versions)) == 5 and versions[-1] == versions[-2]


def test_a_file_runs_once_and_reaches_a_process_that_lacks_it(write, tmp_path):
    write("mine.py", "CALLS = []\ndef count():\n    CALLS.append(1)\n    return len(CALLS)")
    code = user_code("mine.py:count", "solver")
    assert [code.load()(), code.load()()] == [1, 2]
    (tmp_path / "mine.py").unlink()
    assert pickle.loads(pickle.dumps(code)).load()() == 3
    script = "import pickle, sys; print(pickle.load(sys.stdin.buffer)())"
    sent = pytest.importorskip("cloudpickle").dumps(code.load())
    assert (
        subprocess.run([sys.executable, "-c", script], input=sent, capture_output=True).stdout.strip() == b"4"
    )
