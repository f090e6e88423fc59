"""Reading a CSV beside `pandas.read_csv`, and the cost of ten times the rows.

    python -m benchmarks.reading [--rows 1000000] [--repeats 3] [--without-pyarrow]

The sides take turns and each keeps its best time.
"""

import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

# pandas looks for pyarrow when it is imported, so both sides lose it.
if "--without-pyarrow" in sys.argv:
    sys.modules["pyarrow"] = None  # type: ignore[assignment]

import numpy as np
import pandas as pd

import wgi
from benchmarks.measure import best_seconds, parser_for, show

N_FEATURES = 20
BAG_SIZE = 20
DECIMALS = 6


def write_table(path: Path, n_rows: int, *, shuffled: bool) -> None:
    rng = np.random.default_rng(0)
    owners = np.arange(n_rows) // BAG_SIZE
    values = rng.standard_normal((n_rows, N_FEATURES))
    table = pd.DataFrame(values.round(DECIMALS)).add_prefix("f")
    if shuffled:
        owners = rng.permutation(owners)
    table.insert(0, "bag", np.strings.add("clip_", owners.astype(str)))
    table.insert(1, "label", np.where(owners % 2, "speech", "music"))
    table.to_csv(path, index=False)


def measure(n_rows: int, repeats: int, *, shuffled: bool) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        whole = Path(folder, "whole.csv")
        tenth = Path(folder, "tenth.csv")
        write_table(whole, n_rows, shuffled=shuffled)
        write_table(tenth, n_rows // 10, shuffled=shuffled)
        if not np.isclose(wgi.read(tenth).bags.instances.sum(), pd.read_csv(tenth).iloc[:, 2:].sum().sum()):
            raise RuntimeError("wgi and pandas read different numbers")
        tasks: dict[str, Callable[[], object]] = {
            "pandas": lambda: pd.read_csv(whole),
            "wgi": lambda: wgi.read(whole),
            # Ten reads of a tenth last as long as one of the whole, so both meet the same noise.
            "ten tenths": lambda: [len(wgi.read(tenth).bags) for _ in range(10)],
        }
        return best_seconds(tasks, repeats)


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--without-pyarrow", action="store_true")
    arguments = parser.parse_args()

    print(f"{arguments.rows:,} rows of {N_FEATURES} features, pandas {pd.__version__}, ", end="")
    print(f"{'without' if arguments.without_pyarrow else 'with'} pyarrow\n")
    rows = []
    for order in ("in order", "shuffled"):
        best = measure(arguments.rows, arguments.repeats, shuffled=order == "shuffled")
        row = {"Rows": order, "pandas, s": f"{best['pandas']:.2f}", "wgi, s": f"{best['wgi']:.2f}"}
        row["wgi / pandas"] = f"{best['wgi'] / best['pandas']:.2f}"
        row["Ten times the rows"] = f"{10 * best['wgi'] / best['ten tenths']:.1f}"
        rows.append(row)
    show(rows)


if __name__ == "__main__":
    main()
