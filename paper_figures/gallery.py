"""The gallery at the end of docs/figures.md, written from the same numbers as the figures."""

import re
import shutil
import textwrap
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType

from PIL import Image

from paper_figures.output import read_tables
from wgi.io.files import staged_files

_HEADING = "## Gallery\n"


def write_gallery(
    scripts: dict[str, ModuleType], folder: Path, docs: Path, names: Sequence[str] = ()
) -> None:
    """Put the figures `names`, or all, on `docs`/figures.md and in `docs`/figures. Other text stays."""
    page = docs / "figures.md"
    text = page.read_text(encoding="utf-8") if page.is_file() else "# Figures\n\n"
    manual, *old = re.split(r"^(?=### .*\(`\w+`\)$)", text, flags=re.MULTILINE)
    sections = {re.findall(r"`(\w+)`\)$", section, re.MULTILINE)[0]: section for section in old}
    with staged_files(docs / "figures") as scratch:
        for name in names or scripts:
            sections[name] = _section(name, scripts[name], folder)
            with Image.open(folder / f"{name}.png") as picture:
                small = picture.convert("RGB").quantize(256, Image.Quantize.FASTOCTREE)
            small.save(scratch / f"{name}.png", optimize=True)
            shutil.copy(folder / f"{name}.txt", scratch)
    parts = [manual] if _HEADING in manual else [manual, _HEADING]
    parts += [sections[name] for name in scripts if name in sections]
    with staged_files(docs) as scratch:
        (scratch / page.name).write_text("\n\n".join(map(str.rstrip, parts)) + "\n", encoding="utf-8")


def _section(name: str, script: ModuleType, folder: Path) -> str:
    tables = read_tables(name, folder)
    if tables["run"]["quick"].any() or tables["run"]["data_files"].any():
        raise ValueError(f"the gallery needs a full run on built-in data, and {name} is not from one")
    heading = str(script.__doc__).splitlines()[0].rstrip(".")
    text = textwrap.fill(script.finding(tables), 110, break_on_hyphens=False)
    picture = f"![{name}](figures/{name}.png)\n[Caption](figures/{name}.txt)"
    return "\n\n".join([f"### {heading} (`{name}`)", text, picture])
