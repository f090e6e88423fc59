"""The gallery page, written from the same numbers as the figures."""

import platform
import textwrap
from pathlib import Path
from types import ModuleType

from PIL import Image

from paper_figures.output import read_tables
from wgi.io.files import staged_files

_INTRODUCTION = """\
# Figures

Each figure puts one claim of the method to the test. Run these from a checkout:

| Command | Does |
|---|---|
| `python -m paper_figures` | draws every figure from built-in data, into `figures/` |
| `python -m paper_figures weights roc --out DIR` | draws the named figures, into `DIR` |
| `python -m paper_figures --quick` | shrinks the work |
| `python -m paper_figures --redraw` | draws again from the stored numbers, without computing |
| `python -m paper_figures real_data --data FOLDER` | adds each `.npz` data set in `FOLDER` |
| `python -m paper_figures --gallery docs` | also rewrites this page and its pictures |

A figure is `NAME.pdf` (vector, 3.5 or 7 inches wide, fonts embedded), `NAME.png`, its caption in `NAME.txt`
and its numbers in `NAME.TABLE.csv`. A second run gives the same numbers, times aside. To change a figure,
edit or copy its script in `paper_figures/`. The package has
[plots for your own data](#plots-for-your-own-data).

The last command computed the findings below, in {seconds:.0f} CPU-seconds on one thread ({processor}).
"""
_PLOTS = """\
## Plots for your own data

Each function of `wgi.plots` draws on `ax=`, or else on a new pyplot figure, and returns the Axes.

| Function | Draws |
|---|---|
| `bags(bags, y, weights=, features=, n_std=)` | instances by weight, with each bag's mean and ellipse |
| `weights(bags, weights)` | a histogram of one head's weights |
| `hyperplane(normal, offset, label=)` | a boundary in the plane, its normal and its way to the origin |
| `decision_regions(classifier, X, y)` | the regions of a classifier on two features |
| `roc(y, scores, label=, positive=)`, `det(...)` | the curves of a swept bias; call again to add one |
| `confusion(y_true, y_predicted)` | a confusion table |
| `differences(summary)` | each method against `mean-var`, from `wgi.evaluate` |
| `suboptimality(histories, best=)` | solvers against time, from a dict of `result.history` |
| `performance_profile(seconds)` | Dolan-Moré profiles, from a table of problems by solvers |

`style()` gives them the look of the figures above. Save inside it, so that fonts are embedded as TrueType.

```python
import wgi

data = wgi.datasets.make_bags(n_features=2)
model = wgi.PoolingClassifier().fit(data.bags, data.labels)
few = data.bags[:3]
with wgi.plots.style():
    ax = wgi.plots.bags(few, data.labels[:3], weights=model.instance_weights(few))
    ax.figure.savefig("bags.pdf")
```
"""


def write_gallery(scripts: dict[str, ModuleType], folder: Path, docs: Path) -> None:
    """Write `docs`/figures.md and small copies of the PNGs in `docs`/figures."""
    sections, seconds = [], 0.0
    with staged_files(docs / "figures") as scratch:
        for number, (name, script) in enumerate(scripts.items(), 1):
            tables = read_tables(name, folder)
            if tables["run"]["quick"].any() or tables["run"]["data_files"].any():
                raise ValueError(f"the gallery needs a full run on built-in data, and {name} is not from one")
            seconds += tables["run"]["cpu_seconds"].iloc[0]
            with Image.open(folder / f"{name}.png") as picture:
                small = picture.convert("RGB").quantize(256, Image.Quantize.FASTOCTREE)
            small.save(scratch / f"{name}.png", optimize=True)
            heading = str(script.__doc__).splitlines()[0].rstrip(".")
            sections += [
                f"## {number}. {heading} (`{name}`)\n",
                _paragraph(f"**Claim.** {script.CLAIM}"),
                f"![{heading}](figures/{name}.png)\n",
                _paragraph(f"**Found.** {script.caption(tables)}"),
            ]
    sections = [_INTRODUCTION.format(seconds=seconds, processor=platform.machine()), *sections, _PLOTS]
    with staged_files(docs) as scratch:
        (scratch / "figures.md").write_text("\n".join(sections), encoding="utf-8")


def _paragraph(text: str) -> str:
    return textwrap.fill(text, 110, break_on_hyphens=False) + "\n"
