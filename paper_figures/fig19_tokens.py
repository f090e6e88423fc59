"""The words on which a probe relies."""

from importlib.util import find_spec
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.colors import CenteredNorm
from matplotlib.figure import Figure

import wgi
from benchmarks import texts
from paper_figures.common import TWO_COLUMNS, Settings, Tables, as_label, title
from paper_figures.wording import gain

CLAIM = "Deleting the token with the largest share changes more predictions than deleting a random one."
TEST = (
    "A token is deleted from each held-out sentence, which is then encoded again. The largest share's excess "
    "of changed predictions over a random token's must have a 95% interval above zero."
)
DATA = "it takes the sentences of --reviews, or with --public the customer reviews"
ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
SHOWN = [
    "The battery lasts all week, and I love the screen.",
    "I bought it in May and it broke in June.",
    "The manual is useless, but the sound is excellent.",
    "Setup was easy, yet the software keeps crashing.",
    "This is not a good camera.",
    "No problems so far.",
]
BATCH = 64
MOST_TESTED = 600
FEWEST = 12
DELETED = {"largest": "Largest", "random": "Random"}


def lacks(settings: Settings) -> str:
    if not (find_spec("torch") and find_spec("transformers")):
        return "it needs torch and transformers"
    return "" if settings.reviews or settings.public else "it needs --public or --reviews"


def encoded(encoder: Any, sentences: list[list[int]]) -> Any:
    """The hidden states of each list of tokens. Those of one length go together, so none is padded."""
    import torch

    bags: dict[int, Any] = {}
    lengths = np.array([len(tokens) for tokens in sentences])
    for length in np.unique(lengths):
        same = np.flatnonzero(lengths == length)
        for batch in np.array_split(same, 1 + (len(same) - 1) // BATCH):
            with torch.no_grad():
                states = encoder(torch.tensor([sentences[place] for place in batch])).last_hidden_state
            bags.update(zip(batch, states, strict=True))
    return wgi.Bags([bags[place] for place in range(len(sentences))])


def compute(settings: Settings) -> Tables:
    from transformers import AutoModel, AutoTokenizer

    if settings.reviews:
        reviews = pd.read_csv(settings.reviews, dtype=str, keep_default_na=False)
    else:
        reviews = texts.sentences("cr").astype(str)
    if not {"text", "label"} <= set(reviews) or reviews["label"].nunique() != 2 or len(reviews) < FEWEST:
        raise ValueError(f"--reviews needs {FEWEST} rows or more, with a `text` and one of two `label`s")
    tokenizer = AutoTokenizer.from_pretrained(ENCODER)
    encoder = AutoModel.from_pretrained(ENCODER)
    reviews["tokens"] = tokenizer(reviews["text"].tolist(), truncation=True)["input_ids"]
    # The first and the last token are the tokenizer's own, and are never deleted.
    reviews = reviews[reviews["tokens"].map(len) > 2].sample(frac=1, random_state=0)
    count = min(len(reviews) // 3, MOST_TESTED)
    test = reviews[:count]
    train = reviews[count:]
    model = wgi.make_method("weighted").fit(encoded(encoder, train["tokens"].tolist()), train["label"])

    sentences = test["tokens"].tolist()
    rng = np.random.default_rng(0)
    bags = encoded(encoder, sentences)
    found = wgi.explain(model, bags)
    predicted = model.predict(bags)
    evidence = np.split(found.shares[:, 0] * np.repeat(np.sign(found.scores), bags.sizes), bags.offsets[1:-1])
    places = {
        "largest": [1 + own[1:-1].argmax() for own in evidence],
        "random": rng.integers(1, bags.sizes - 1),
    }
    changed = pd.DataFrame({"correct": predicted == test["label"].to_numpy()})
    for name, chosen in places.items():
        shorter = [own[:place] + own[place + 1 :] for own, place in zip(sentences, chosen, strict=True)]
        changed[name] = model.predict(encoded(encoder, shorter)) != predicted

    shown = tokenizer(SHOWN)["input_ids"]
    found = wgi.explain(model, encoded(encoder, shown))
    sizes = [len(own) for own in shown]
    shares = {
        "sentence": np.repeat(range(len(shown)), sizes),
        "token": tokenizer.convert_ids_to_tokens(np.concatenate(shown).tolist()),
        "share": found.shares[:, 0],
        "score": np.repeat(found.scores, sizes),
    }
    probe = {"label": model.classes_[1:], "n_train": len(train)}
    return {"shares": pd.DataFrame(shares), "changed": changed, "probe": pd.DataFrame(probe)}


def draw(tables: Tables) -> Figure:
    shares = tables["shares"].assign(width=lambda rows: rows["token"].str.len() + 0.8)
    figure = Figure(figsize=(TWO_COLUMNS, 2.3))
    left, right = (
        part.subplots() for part in figure.subfigures(1, 2, squeeze=False, width_ratios=[4.6, 1])[0]
    )
    limit = shares["share"].abs().max()
    colours = ScalarMappable(CenteredNorm(halfrange=limit), colormaps["coolwarm"])
    for row, own in shares.groupby("sentence"):
        starts = own["width"].cumsum() - own["width"]
        boxes = left.barh(
            row, own["width"], 0.7, starts, color=colours.to_rgba(own["share"]), edgecolor="white"
        )
        # In grey, colour alone would not tell the sign.
        for text, share in zip(
            left.bar_label(boxes, own["token"], label_type="center"), own["share"], strict=True
        ):
            ink = "white" if abs(share) > 0.8 * limit else "black"
            text.set(size=7, color=ink, style="italic" if share < 0 else "normal")
    scores = shares.groupby("sentence")["score"].first()
    left.set_yticks(scores.index, [f"{score:+.1f}".replace("-", "−") for score in scores])
    left.set(xticks=[], ylabel="Score", ylim=(len(scores) - 0.5, -0.5), xmargin=0, frame_on=False)
    left.tick_params(length=0)
    label = f"Share toward class {as_label(tables['probe']['label'][0])}; negative ones are in italics"
    left.figure.colorbar(colours, ax=left, location="bottom", label=label, aspect=45, pad=0.02)
    right.bar(list(DELETED.values()), 100 * tables["changed"][list(DELETED)].mean(), color=["C2", "C3"])
    right.set_ylabel("Predictions changed (%)")
    right.tick_params("x", rotation=90)
    title(left, 0, "Each token's share")
    title(right, 1, "Deleted", loc="right")
    return figure


def finding(tables: Tables) -> str:
    changed = tables["changed"].astype(float)
    excess = gain(changed["largest"] - changed["random"])
    return (
        f"Deleting the token with the largest share changes {changed['largest'].mean():.1%} of the held-out "
        f"predictions, {excess.worded('clearly more', 'not clearly more', 'clearly fewer')} than the "
        f"{changed['random'].mean():.1%} that deleting a random token changes."
    )


def caption(tables: Tables) -> str:
    changed = tables["changed"]
    return (
        f"The weighted method on MiniLM's tokens of {tables['probe']['n_train'][0]:,} reviews, right on "
        f"{changed['correct'].mean():.1%} of {len(changed):,} others. The sentences in (a) are made up."
    )
