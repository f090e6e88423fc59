"""The site: the Markdown pages, and a reference made of the docstrings. `sphinx-build docs build/site`."""

import inspect
import shutil
import sys
from pathlib import Path
from typing import Any

DOCS = Path(__file__).parent
sys.path[:0] = [str(DOCS), str(DOCS.parent)]

from public import RETURNED, methods, public  # noqa: E402

import wgi  # noqa: E402

project = "wgi"
release = wgi.__version__
extensions = [
    "myst_parser",
    "numpydoc",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx.ext.mathjax",
    "sphinx-mathjax-offline",
]

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 4
default_role = "literal"
highlight_language = "text"

autodoc_typehints = "none"
autosummary_generate = False
numpydoc_show_class_members = False
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = "wgi"
html_static_path = html_css_files = ["site.css"]
html_show_copyright = html_copy_source = False

# The reference's sections, and the layers of the package that each lists.
SECTIONS = {
    "Methods and models": ("wgi.methods",),
    "Estimators": ("wgi.estimators",),
    "Bags and their statistics": ("wgi.core",),
    "Data": ("wgi.io", "wgi.datasets"),
    "Problems and solvers": ("wgi.solvers",),
    "Experiments": ("wgi.experiments",),
    "Plots": ("wgi.plots",),
}


def titled(title: str, rule: str) -> str:
    return f"{title}\n{rule * len(title)}\n\n"


def page(name: str, member: Any) -> str:
    module, _, short = name.rpartition(".")
    head = titled(short if name in RETURNED else name, "=") + f".. currentmodule:: {module}\n\n"
    if not inspect.isclass(member):
        return f"{head}.. autofunction:: {short}\n"
    own = ", ".join(methods(member))
    return f"{head}.. autoclass:: {short}\n" + (f"   :members: {own}\n" if own else "")


def write_reference(folder: Path) -> None:
    """A page for each public name, and their index."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    listed: dict[str, list[str]] = {title: [] for title in SECTIONS}
    for name, member in public().items():
        (title,) = (title for title, layers in SECTIONS.items() if member.__module__.startswith(layers))
        listed[title].append(f"~{name}" if name in RETURNED else name)
        (folder / f"{name}.rst").write_text(page(name, member), encoding="utf-8")
    index = titled("API reference", "=") + "`help()` shows the same text. See also the :ref:`genindex`.\n\n"
    for title, names in listed.items():
        index += titled(title, "-") + ".. autosummary::\n   :signatures: none\n   :toctree:\n\n"
        index += "".join(f"   {name}\n" for name in names) + "\n"
    (folder / "index.rst").write_text(index, encoding="utf-8")


write_reference(DOCS / "api")
