"""What compiling adds to the first `wgi evaluate digits`, and to `wgi --help`.

python -m benchmarks.compiling
"""

import os
import subprocess
import sys
import tempfile
import time

from benchmarks.measure import parser_for, target


def run(cache: str, *arguments: str) -> tuple[float, str]:
    """The seconds of a Python process that keeps its kernels in `cache`, and what it wrote to stderr."""
    started = time.perf_counter()
    environment = os.environ | {"NUMBA_CACHE_DIR": cache}
    process = subprocess.run(
        [sys.executable, *arguments], env=environment, capture_output=True, text=True, check=True
    )
    return time.perf_counter() - started, process.stderr


def main() -> int:
    parser_for(__doc__).parse_args()
    with tempfile.TemporaryDirectory() as cache:
        help_seconds, imports = run(cache, "-X", "importtime", "-m", "wgi", "--help")
        first, *later = (run(cache, "-m", "wgi", "evaluate", "digits")[0] for _ in range(3))
    print(f"--help {help_seconds:.2f} s; evaluate digits {first:.1f} s at first, then {min(later):.1f} s")
    met = [
        target("Modules of numba that --help imports", imports.count(" numba"), at_most=0),
        target("Seconds added to the first run", first - min(later), at_most=15),
    ]
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
