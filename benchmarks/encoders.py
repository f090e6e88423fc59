"""Bags of a frozen encoder's tokens, encoded once and kept as .npz files. They need `transformers`."""

import gzip
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch

import wgi
from benchmarks.texts import TEXTS, sentences
from wgi.datasets import Dataset

TEXT_MODELS = {"minilm": "sentence-transformers/all-MiniLM-L6-v2", "gpt2": "distilbert/distilgpt2"}
TEXT_TASKS = [f"{name}_{model}" for model in TEXT_MODELS for name in TEXTS]
# Where Debian's dataset-fashion-mnist puts its files.
IMAGES = Path("/usr/share/datasets/fashion-mnist")
_BATCH = 64
_GPT2_BLOCKS = 4
_N_IMAGES = 4000
_PIXELS = 84
_IMAGENET_MEAN = (0.485, 0.456, 0.406)
_IMAGENET_SPREAD = (0.229, 0.224, 0.225)


def encoded(task: str, cache: Path, images: Path = IMAGES) -> Dataset:
    """`fashion`, from Fashion-MNIST's files in `images`, or one of `TEXT_TASKS`."""
    if not (path := cache / f"{task}.npz").exists():
        name, _, model = task.partition("_")
        with torch.no_grad():
            data = _tokens(name, model) if model else _patches(images)
        cache.mkdir(parents=True, exist_ok=True)
        wgi.write(data, path)
    return wgi.read(path)


def _tokens(name: str, model_name: str) -> Dataset:
    """MiniLM's last layer, or the output of DistilGPT2's fourth block."""
    from transformers import AutoModel, AutoTokenizer

    table = sentences(name)
    tokenizer = AutoTokenizer.from_pretrained(TEXT_MODELS[model_name])
    model = AutoModel.from_pretrained(TEXT_MODELS[model_name]).eval()
    if model_name == "gpt2":
        tokenizer.pad_token = tokenizer.eos_token
        model.h = model.h[:_GPT2_BLOCKS]
        model.ln_f = torch.nn.Identity()
    # Sentences of like length need little padding.
    texts = table.text.tolist()
    bags = {}
    for chosen in _batches(np.argsort([len(text) for text in texts])):
        batch = tokenizer([texts[row] for row in chosen], padding=True, return_tensors="pt")
        hidden = model(**batch).last_hidden_state
        for row, states, mask in zip(chosen, hidden, batch["attention_mask"], strict=True):
            bags[row] = states[mask.bool()]
    return Dataset(
        wgi.Bags([bags[row] for row in range(len(texts))]), table.label.astype(str), split=table.split
    )


def _patches(folder: Path) -> Dataset:
    """DINOv2's 37 tokens for the first 4,000 test images, of which the first half trains."""
    from transformers import AutoModel

    def read(name: str, header: int) -> Any:
        return np.frombuffer(gzip.decompress((folder / name).read_bytes()), np.uint8, offset=header)

    images = read("t10k-images-idx3-ubyte.gz", 16).reshape(-1, 1, 28, 28)[:_N_IMAGES] / np.float32(255)
    mean = torch.tensor(_IMAGENET_MEAN)[:, None, None]
    spread = torch.tensor(_IMAGENET_SPREAD)[:, None, None]
    model = AutoModel.from_pretrained("facebook/dinov2-small").eval()
    states = []
    for batch in _batches(images):
        pixels = torch.nn.functional.interpolate(torch.from_numpy(batch), _PIXELS, mode="bilinear")
        states.append(model((pixels - mean) / spread).last_hidden_state)
    labels = read("t10k-labels-idx1-ubyte.gz", 8)[:_N_IMAGES]
    return Dataset(wgi.Bags(torch.cat(states)), labels, split=np.repeat(["train", "test"], _N_IMAGES // 2))


def _batches(items: Any) -> Iterator[Any]:
    return (items[first : first + _BATCH] for first in range(0, len(items), _BATCH))
