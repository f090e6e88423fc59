"""The accuracy of `matrix` and of its control, which is ridge on the flattened matrices.

python -m benchmarks.matrices
"""

import wgi
from benchmarks import problems
from benchmarks.measure import Row, parser_for, show

_CONTROL = "matrix[norm=frobenius]"


def compared(title: str, data: wgi.Dataset, folds: int = 10, repeats: int = 1) -> Row:
    summary = wgi.evaluate(data, ["matrix", _CONTROL], folds=folds, repeats=repeats, baseline=_CONTROL)
    percents = (
        100 * summary.set_index("method")[["accuracy", "difference", "difference_low", "difference_high"]]
    )
    ours = percents.loc["matrix"]
    return {
        "Data": title,
        "`matrix`": f"{ours.accuracy:.1f}",
        "Control": f"{percents.accuracy[_CONTROL]:.1f}",
        "Gain": f"{ours.difference:+.1f} ({ours.difference_low:+.1f}, {ours.difference_high:+.1f})",
    }


def main() -> None:
    parser_for(__doc__).parse_args()
    show(
        [
            compared("Digit images", problems.digit_images()),
            compared("Vowel covariances", problems.vowel_covariances(), repeats=5),
            compared("Arabic covariances", problems.arabic_covariances(), folds=5),
            *(compared(f"Gaussian, rank {rank}", problems.gaussian(rank=rank)) for rank in (1, 3, 20)),
        ]
    )


if __name__ == "__main__":
    main()
