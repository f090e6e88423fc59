"""Long, wide bags from disk: `auto` beside an attention network, and `lda` beside one Gram matrix.

    python -m benchmarks.slides [--bags 2000] [--epochs 20] [--signal witness] [--folder DIR]

The slides are generated. It writes 13 GB of shards, to DIR if they are to be kept,
and needs the `peers` extra and Linux's /proc.
"""

import tempfile
import time
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

import wgi
from benchmarks.measure import best_seconds, parser_for, peak_private_memory, report, show
from wgi.datasets import Dataset

SLIDES_A_PATIENT = 4
TISSUES = 12
RARE_SHARE = 0.01


def write_slides(folder: Path, n_bags: int, m: int, signal: str) -> None:
    """Patches of unit noise about a few tissues' centres, in each slide's own mix, with an offset a patient.

    `witness`: 1% of a positive patient's patches are moved by 4 along one direction.
    `salient`: 1% of everyone's are moved by 4 along one direction, and by ±2 along another, by class.
    The last fifth of the patients are the test part.
    """
    rng = np.random.default_rng(0)
    patients = np.arange(n_bags) // SLIDES_A_PATIENT
    labels = rng.permutation(patients[-1] + 1)[patients] % 2
    offsets = np.append(0, rng.integers(500, 5000, n_bags, endpoint=True).cumsum())
    stains = 0.2 * rng.standard_normal((patients[-1] + 1, m), np.float32)
    tissues = 0.5 * rng.standard_normal((TISSUES, m), np.float32)
    first, second = np.linalg.qr(rng.standard_normal((m, 2)))[0].T
    if signal == "witness":
        shifts = [np.zeros(m), 4 * first]
    else:
        shifts = [4 * first - 2 * second, 4 * first + 2 * second]

    scratch = folder.with_suffix(".npy")
    rows = np.lib.format.open_memmap(scratch, "w+", np.float32, (int(offsets[-1]), m))
    for slide, label, patient in zip(np.split(rows, offsets[1:-1]), labels, patients, strict=True):
        kinds = rng.choice(TISSUES, len(slide), p=rng.dirichlet(np.ones(TISSUES)))
        slide[:] = rng.standard_normal(slide.shape, np.float32) + (tissues + stains[patient])[kinds]
        slide[rng.choice(len(slide), round(RARE_SHARE * len(slide)), replace=False)] += shifts[label]
    split = np.where(patients < 0.8 * (patients[-1] + 1), "train", "test")
    wgi.write(Dataset(wgi.Bags.from_offsets(rows, offsets), labels, split=split, groups=patients), folder)
    scratch.unlink()


def slides_in(parent: Path, n_bags: int, m: int, signal: str) -> Path:
    folder = parent / f"{signal}-{n_bags}x{m}"
    if not folder.exists():
        write_slides(folder, n_bags, m, signal)
    return folder


def attention(train: Dataset, test: Dataset, epochs: int) -> tuple[float, np.ndarray]:
    """Its seconds of training and its test scores. As is usual on slides, each step takes one bag."""
    import torch

    from benchmarks.peers import Network

    torch.manual_seed(0)
    network = Network(train.bags.n_features, 2, dropout=0.0)
    optimizer = torch.optim.AdamW(network.parameters(), lr=5e-4, weight_decay=1e-2, fused=True)
    codes = torch.tensor(np.asarray(train.labels, np.int64))
    seconds = 0.0
    for _ in range(epochs):
        for bag in torch.randperm(len(codes)).tolist():
            slide = train.bags[bag : bag + 1].load()
            started = time.perf_counter()
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(network(slide), codes[bag : bag + 1]).backward()
            optimizer.step()
            seconds += time.perf_counter() - started
    bags = test.bags
    return seconds, np.array([network.probabilities(bags[i : i + 1])[0, 1] for i in range(len(bags))])


def race(folder: Path, model: Path, epochs: int) -> None:
    """`auto`'s time is the whole command's, reading included. The network's is its training alone."""
    gb, seconds = peak_private_memory("-m", "wgi", "fit", str(folder), "-o", str(model))
    data = wgi.read(folder)
    test = data.subset(data.split == "test")
    auc = roc_auc_score(test.labels, wgi.load(model).decision_function(test.bags))
    rows = [{"Method": "auto", "Test AUC": f"{auc:.3f}", "Seconds": f"{seconds:.0f}", "GB": f"{gb:.1f}"}]
    if epochs:
        seconds, scores = attention(data.training_part(), test, epochs)
        auc = roc_auc_score(test.labels, scores)
        name = f"attention, {epochs} epochs"
        rows.append({"Method": name, "Test AUC": f"{auc:.3f}", "Seconds": f"{seconds:.0f}"})
    show(rows)


def lda_over_gram(folder: Path) -> float:
    data = wgi.read(folder)
    instances = np.concatenate(list(data.bags))
    tasks = {
        "gram": lambda: instances.T @ instances,
        "lda": lambda: wgi.make_method("lda").fit(data.bags, data.labels),
    }
    seconds = best_seconds(tasks, 1)
    print(f"lda {seconds['lda']:.1f} s, the Gram matrix {seconds['gram']:.1f} s")
    return seconds["lda"] / seconds["gram"]


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--bags", type=int, default=2000)
    parser.add_argument("--epochs", type=int, default=20, help="0 leaves out the network")
    parser.add_argument("--signal", choices=["witness", "salient"], default="witness")
    parser.add_argument("--folder", type=Path)
    parser.add_argument("--only", choices=["auto", "lda"])
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        parent = arguments.folder or Path(scratch)
        if arguments.only != "lda":
            folder = slides_in(parent, arguments.bags, 384, arguments.signal)
            race(folder, Path(scratch, "model.wgi"), arguments.epochs)
        if arguments.only != "auto":
            ratio = lda_over_gram(slides_in(parent, arguments.bags // 5, 1024, arguments.signal))
            report("lda / Gram matrix", ratio)


if __name__ == "__main__":
    main()
