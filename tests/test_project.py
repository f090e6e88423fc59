"""The layers, the public names, and the examples in the docs."""

import ast
import re
import shlex
from importlib.util import resolve_name
from pathlib import Path

import pytest

import wgi
from wgi.cli import run

ROOT = Path(__file__).parents[1]
LAYERS = [
    {"core", "files", "text"},
    {"datasets", "readers", "writers"},
    {"solvers"},
    {"estimators"},
    {"methods"},
    {"experiments", "plots"},
    {"cli"},
]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def imports(path):
    """Each imported name at its real home, also through `from wgi import name` and relative imports."""
    package = ".".join(path.relative_to(ROOT).parts[:-1])
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            for name in (alias.name for alias in node.names):
                yield f"{module}.{wgi._HOME_OF.get(name, name) if module == 'wgi' else name}"


def test_imports_point_down_the_layers():
    height = {name: index for index, layer in enumerate(LAYERS) for name in layer}
    barred = {"core": {"sklearn", "pandas", "cvxpy", "matplotlib"}, "solvers": {"sklearn", "pandas"}}
    for path in (ROOT / "wgi").glob("*/**/*.py"):
        own = path.relative_to(ROOT / "wgi").parts[0]
        for first, second, *_ in (f"{name}.".split(".") for name in imports(path)):
            assert first not in barred.get(own, ()) or path.name == "libsvm.py", path
            assert first != "wgi" or height.get(second, 0) <= height[own], path


def test_every_public_name_resolves_and_is_documented():
    text = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    # Only a whole word that is set as code counts: "report" and "load" are plain English too.
    manual = set(re.findall(r"\w+", " ".join(re.findall(r"```.*?```|`[^`]+`", text, re.DOTALL))))
    for module in (wgi, wgi.solvers):
        assert [name for name in module.__all__ if not (getattr(module, name) and name in manual)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_and_links_resolve(page, tmp_path, monkeypatch):
    """Python blocks run in order, and so do the `wgi` lines of `sh` blocks."""
    monkeypatch.chdir(tmp_path)
    text, namespace = page.read_text(encoding="utf-8"), {}
    for language, code in re.findall(r"^```(python|sh)\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        if language == "python":
            exec(compile(code, page.name, "exec"), namespace)
            if name := re.match(r"# (\w+\.py)\n", code):
                Path(name[1]).write_text(code, encoding="utf-8")
        for line in re.findall(r"^wgi (.*)", code, re.MULTILINE) if language == "sh" else []:
            assert run(shlex.split(line, comments=True)) == 0, line
    assert [
        link for link in re.findall(r"\]\(([\w./-]+)[)#]", text) if not (page.parent / link).exists()
    ] == []
