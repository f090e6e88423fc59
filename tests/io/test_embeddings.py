"""An encoder's output, as tensors and in its users' files."""

import json
import subprocess
import sys
import tracemalloc

import h5py
import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import save_file

import wgi
from helpers import padded_batch

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

BAGS, CUBE, MASK = padded_batch()
IDS = [f"b{number}" for number in range(8)]
Y = np.arange(8) % 2


@pytest.fixture
def torch():
    return pytest.importorskip("torch", reason="PyTorch is not installed")


def are_the_bags(bags):
    return [bag.tolist() for bag in bags] == [bag.tolist() for bag in BAGS]


def test_reading_and_making_bags_do_not_import_pytorch(torch):
    code = "import sys, wgi; wgi.read, wgi.Bags([[[1]]]); sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float32", "float64"])
def test_tensors_are_bags(torch, dtype):
    cube = torch.tensor(CUBE, dtype=getattr(torch, dtype), requires_grad=True)
    mask = torch.tensor(MASK)
    for bags in (
        wgi.Bags.from_padded(cube, mask.bool()),
        wgi.Bags.from_padded(cube, lengths=mask.sum(1)),
        wgi.Bags([bag[kept] for bag, kept in zip(cube, mask.bool(), strict=True)]),
        wgi.Bags.from_offsets(cube[mask.bool()], torch.tensor([0, *MASK.sum(1).cumsum()])),
    ):
        assert are_the_bags(bags)
        assert bags[[2, 0]].instances.dtype == ("float64" if dtype == "float64" else "float32")
    assert np.array_equal(wgi.read(cube, padding="none").bags[7], CUBE[7])


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_a_model_fits_tensors_as_it_does_arrays(torch, task):
    arrays = (np.where(MASK[:, :, None], CUBE, CUBE[3]).astype(float), Y, np.arange(1.0, 9))
    tensors = [torch.tensor(values, dtype=torch.bfloat16, requires_grad=True) for values in arrays]
    found, expected = (
        wgi.make_method("mean-var", task=task).fit(X, y, sample_weight=weights).predict(X)
        for X, y, weights in (tensors, arrays)
    )
    assert found == pytest.approx(expected, abs=1e-9)
    assert wgi.Dataset(*tensors[:2], task=task).labels.tolist() == Y.tolist()


def test_a_large_float32_array_is_neither_widened_nor_copied():
    cube = np.ones((600, 30, 512), np.float32)
    cube[:, :, 0] = np.arange(30)
    tracemalloc.start()
    bags = wgi.Bags(cube)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < cube.nbytes / 4 and bags[0].dtype == wgi.Bags(cube[:1, :1]).instances.dtype == np.float64


def test_a_batch_in_safetensors_or_hdf5_is_cut_by_its_mask(tmp_path):
    arrays = {"last_hidden_state": CUBE.astype(np.float16), "attention_mask": MASK == 1, "labels": Y}
    save_file(arrays, path := tmp_path / "a.safetensors")
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.update(arrays)
    # NumPy cannot write bfloat16, so write its bits and then change the type in the header.
    save_file(
        arrays | {"last_hidden_state": (CUBE.view(np.uint32) >> 16).astype(np.uint16)}, tmp_path / "bits"
    )
    content = (tmp_path / "bits").read_bytes()
    end = 8 + int.from_bytes(content[:8], "little")
    header = json.dumps(json.loads(content[8:end])).replace("U16", "BF16").encode()
    (tmp_path / "b.safetensors").write_bytes(len(header).to_bytes(8, "little") + header + content[end:])
    for name in ("a.safetensors", "b.safetensors", "a.h5"):
        data = wgi.read(tmp_path / name)
        assert are_the_bags(data.bags) and data.labels.tolist() == Y.tolist()
    path.write_bytes(path.read_bytes()[:-3])
    with pytest.raises(ValueError, match=r"a\.safetensors: it is truncated"):
        wgi.read(path)


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (lambda bag: bag.bfloat16().requires_grad_(), {}),
        (lambda bag: {"label": "b", "representations": {6: bag}, "contacts": bag @ bag.T}, {}),
        (lambda bag: {"representations": {0: -bag, 6: bag}}, {"features_key": "6"}),
        (lambda bag: {"h": bag.repeat(2, 1)[None], "attention_mask": [1] * len(bag) + [0] * len(bag)}, {}),
    ],
)
def test_a_folder_of_pt_files_has_a_bag_in_each(torch, tmp_path, content, options):
    for name, bag in zip(IDS, BAGS, strict=True):
        torch.save(content(torch.tensor(bag)), tmp_path / f"{name}.pt")
    data = wgi.read(tmp_path, **options)
    assert are_the_bags(data.bags) and data.ids.tolist() == IDS
    if options:
        assert wgi.read(tmp_path / "b1.pt", **options).ids.tolist() == ["b1"]
        with pytest.raises(ValueError, match=r"'representations/0', 'representations/6' with --features-key"):
            wgi.read(tmp_path)


def test_a_pt_file_holds_a_batch_and_never_runs_code(torch, tmp_path):
    torch.save({"X": torch.tensor(CUBE), "lengths": MASK.sum(1).tolist(), "ids": IDS}, tmp_path / "a.pt")
    data = wgi.read(tmp_path / "a.pt")
    assert are_the_bags(data.bags) and data.ids.tolist() == IDS
    torch.save({"x_train": torch.tensor(CUBE), "mask_train": torch.tensor(MASK)}, tmp_path / "a.pt")
    assert are_the_bags(wgi.read(tmp_path / "a.pt").bags)

    class MakesAFile:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    torch.save(MakesAFile(), tmp_path / "b.pt")
    with pytest.raises(ValueError, match="could run code"):
        wgi.read(tmp_path / "b.pt")
    assert not (tmp_path / "ran").exists()


def test_an_old_pytorch_loads_nothing(torch, tmp_path, monkeypatch):
    torch.save(torch.tensor(BAGS[0]), tmp_path / "a.pt")
    monkeypatch.setattr(torch, "__version__", "2.9.1+cpu")
    with pytest.raises(ValueError, match=r"2\.9\.1\+cpu can let a file run code.*upgrade to 2\.10"):
        wgi.read(tmp_path / "a.pt")


def test_a_ragged_list_matters_only_if_it_is_used(torch, tmp_path):
    batch = {"X": torch.tensor(CUBE), "attention_mask": torch.tensor(MASK)[:, :, None]}
    tokens = [["word"] * len(bag) for bag in BAGS]
    torch.save(batch | {"tokens": tokens, "labels": list(torch.tensor(Y)), "note": None}, tmp_path / "a.pt")
    data = wgi.read(tmp_path / "a.pt")
    assert are_the_bags(data.bags) and data.labels.tolist() == Y.tolist()
    torch.save(batch | {"labels": tokens}, tmp_path / "a.pt")
    with pytest.raises(ValueError, match="rows of 'labels' differ in length"):
        wgi.read(tmp_path / "a.pt")


def test_a_huge_sparse_tensor_is_refused_before_it_is_made_dense(torch, tmp_path):
    huge = torch.sparse_coo_tensor([[0], [0]], [1.0], (10**7, 10**6), check_invariants=True)
    torch.save(huge, tmp_path / "a.pt")
    for way, source in ((wgi.Bags, [huge]), (wgi.read, tmp_path / "a.pt")):
        with pytest.raises(wgi.TooLargeError, match="sparse"):
            way(source)


def test_bags_do_not_follow_a_tensor_that_is_used_again(torch):
    buffer = torch.rand(4, 5, 3)
    expected = buffer.reshape(20, 3).tolist()
    made = [wgi.Bags.from_padded(buffer, torch.ones(4, 5)), wgi.Bags(buffer), wgi.read(buffer).bags]
    buffer.zero_()
    assert all(bags.instances.tolist() == expected for bags in made)


def test_an_hdf5_file_may_have_an_array_a_bag(tmp_path):
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        file.update(zip(IDS, BAGS, strict=True))
    wgi.convert(path, tmp_path / "out", labels=pd.DataFrame({"bag": IDS[::-1], "label": Y[::-1]}))
    data = wgi.read(tmp_path / "out")
    assert are_the_bags(data.bags) and (data.ids.tolist(), data.labels.tolist()) == (IDS, Y.tolist())
    with h5py.File(path, "a") as file:
        file["b3"][1, 2] = np.nan
    with pytest.raises(ValueError, match="array 'b3': row 1, column 2"):
        wgi.read(path)
    with h5py.File(path, "a") as file:
        file["pooled"] = np.ones(3)
    with pytest.raises(ValueError, match=r"'pooled' has shape \(3,\)"):
        wgi.read(path)


NESTED = pd.DataFrame({"id": IDS, "label": Y, "embedding": [bag.tolist() for bag in BAGS]})


@pytest.mark.parametrize(
    "frame",
    [
        NESTED,
        NESTED.explode("embedding", ignore_index=True),
        NESTED.drop(columns="id"),
        NESTED.assign(embedding=CUBE.tolist(), attention_mask=MASK.tolist()),
        NESTED.assign(embedding=CUBE.tolist(), mask=MASK.tolist()),
    ],
)
def test_a_column_of_lists_holds_the_features(tmp_path, frame):
    frame.to_parquet(tmp_path / "a.parquet")
    for source in (tmp_path / "a.parquet", frame):
        data = wgi.read(source)
        assert are_the_bags(data.bags) and (data.labels.tolist(), data.feature_names) == (Y.tolist(), None)


@pytest.mark.parametrize(
    ("last", "message"),
    [
        ([[1, 2]], "2 values, but the first has 3"),
        ([[1, 2, 3], [1]], "not a rectangular"),
        ([[1, None, 3]], "missing"),
        (None, "missing"),
        ([], "empty"),
    ],
)
def test_a_faulty_list_is_named(tmp_path, last, message):
    NESTED.assign(embedding=[*NESTED["embedding"][:7], last]).to_parquet(tmp_path / "a.parquet")
    with pytest.raises(ValueError, match=rf"row 7 \(from 0\), column 'embedding': .*{message}"):
        wgi.read(tmp_path / "a.parquet")


def test_a_column_of_lists_is_not_mixed_with_other_features():
    with pytest.raises(ValueError, match="'embedding', 'text', leave out all but the embedding"):
        wgi.read(NESTED.assign(text="words"))


@pytest.mark.parametrize(
    "name",
    [f"{name}.npz" for name in ("mask_right", "mask_left_lengths", "split_lengths", "relative_lengths")]
    + ["wav_lens.npz", "pt_folder", "batch.safetensors", "one_dataset_a_bag.h5"]
    + ["list_of_lists.parquet", "vector_column.parquet"],
)
def test_the_sample_files_are_the_same_bags(shared, request, name):
    folder = shared / "faults/embeddings"
    options = {}
    if name == "pt_folder":
        request.getfixturevalue("torch")
    if name.startswith(("pt", "one")):
        options["labels"] = folder / "labels.csv"
    data = wgi.read(folder / name, **options)
    assert (data.bags.sizes.tolist(), data.labels.astype(int).tolist()) == (MASK.sum(1).tolist(), Y.tolist())
    means = np.concatenate([data.bags[0].mean(0), data.bags[7].mean(0)])
    assert means == pytest.approx([0.125, -0.3125, 0.5, 0.916667, 1.5, 1.666667], abs=1e-6)
