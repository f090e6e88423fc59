"""The public names, and the examples in the docs."""

import ast
import re
import shlex
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path
from types import SimpleNamespace

import pytest

import wgi
from wgi.cli import run

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TOKENS = ROOT / "docs" / "tokens.md"


def test_no_files_import_in_a_circle_even_in_a_function_or_for_types():
    files = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
        for path in (ROOT / "wgi").rglob("*.py")
    }

    def imported(path):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            for name in node.names if isinstance(node, ast.ImportFrom) else []:
                inner = f"{node.module}.{name.name}"
                yield inner if inner in files else node.module

    order = TopologicalSorter({name: set(imported(path)) for name, path in files.items()}).static_order()
    assert set(order) >= set(files)


def test_every_public_name_is_listed_and_resolves():
    for module in (wgi, wgi.solvers):
        assert all(name in dir(module) and getattr(module, name) for name in module.__all__)


def test_pyplot_and_pytorch_are_imported_only_when_they_are_needed():
    code = """
import sys, matplotlib, matplotlib.figure, wgi.plots
matplotlib.use("agg")
wgi.plots.roc([0, 1], [0, 1], ax=matplotlib.figure.Figure().subplots())
assert "matplotlib.pyplot" not in sys.modules
assert wgi.plots.roc([0, 1], [0, 1]) is sys.modules["matplotlib.pyplot"].gca()
to_torch = wgi.to_torch
# None in its place makes PyTorch look uninstalled.
assert not sys.modules.setdefault("torch")
to_torch(None)
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stderr.endswith("to_torch needs torch: install wgi with its `torch` extra\n"), done.stderr


def run_examples(page):
    """Python blocks run in order, and so do the `wgi` lines of `sh` blocks. Returns the Python names."""
    text = page.read_text(encoding="utf-8")
    namespace = {}
    for language, code in re.findall(r"^```(python|sh)\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        if language == "python":
            exec(compile(code, page.name, "exec"), namespace)
            if name := re.match(r"# (\w+\.py)\n", code):
                Path(name[1]).write_text(code, encoding="utf-8")
        commands = code.replace("\\\n", " ") if language == "sh" else ""
        for line in re.findall(r"^wgi (.*)", commands, re.MULTILINE):
            assert run(shlex.split(line, comments=True)) == 0, line
    return namespace


@pytest.mark.parametrize("page", [page for page in PAGES if page != TOKENS], ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch, without_children, without_pictures):
    monkeypatch.chdir(tmp_path)
    run_examples(page)


def test_the_page_on_tokens_does_what_it_says():
    for package in ("torch", "transformers"):
        pytest.importorskip(package, reason=f"{package} is not installed")
    page = SimpleNamespace(**run_examples(TOKENS))
    assert page.telling[0][1] == "wonderful"
    assert 0 < page.score.item() == pytest.approx(page.probe.decision_function(page.x)[0], rel=1e-6)
    gradients = [values.grad for values in page.encoder.encoder.parameters()]
    assert 0 < sum(gradient.square().sum() for gradient in gradients) < float("inf")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    links = re.findall(r"\]\(([\w./-]+)[)#]", page.read_text(encoding="utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []
