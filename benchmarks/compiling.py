"""What compiling adds to the first `wgi evaluate digits`, and the time of `wgi --help`.

python -m benchmarks.compiling
"""

import os
import subprocess
import sys
import tempfile
import time

from benchmarks.measure import parser_for


def seconds(cache: str, *arguments: str) -> float:
    """The time of a wgi command that keeps its kernels in `cache`."""
    started = time.perf_counter()
    environment = os.environ | {"NUMBA_CACHE_DIR": cache}
    subprocess.run(
        [sys.executable, "-m", "wgi", *arguments], env=environment, capture_output=True, check=True
    )
    return time.perf_counter() - started


def main() -> None:
    parser_for(__doc__).parse_args()
    with tempfile.TemporaryDirectory() as cache:
        help_seconds = seconds(cache, "--help")
        first = seconds(cache, "evaluate", "digits")
        later = min(seconds(cache, "evaluate", "digits") for _ in range(2))
    print(f"--help {help_seconds:.2f} s; evaluate digits {first:.1f} s at first, then {later:.1f} s")


if __name__ == "__main__":
    main()
