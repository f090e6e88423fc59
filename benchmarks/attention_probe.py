"""An attention probe on frozen tokens: softmax pooling with one or several heads, each with a linear readout.

It is EleutherAI's design without the position bias. It is tuned on the inner split that `weighted` uses and
by the same calibrated loss, and then trained again on all the training bags for the chosen number of epochs.
Its temperature comes from those inner scores too. Batches hold no padding, which would only slow it.
"""

import time
from collections.abc import Iterator
from itertools import islice, product
from typing import Any

import numpy as np
import torch

import wgi
from wgi.core.targets import Targets
from wgi.estimators.copies import join_copies
from wgi.estimators.held_out import best_on_path, held_out_scores
from wgi.estimators.training import Training
from wgi.estimators.validation import tuning_folds

HEADS = (1, 8)
# AdamW's learning rate and weight decay.
OPTIMISERS = ((3e-4, 0.01), (1e-3, 1.0), (3e-3, 1.0))
_BATCH = 64
_SCORING_BATCH = 256
_MOST_EPOCHS = 40
_PATIENCE = 3


class Attention(torch.nn.Module):
    def __init__(self, n_features: int, n_heads: int, n_scores: int) -> None:
        super().__init__()
        # Zero queries start it at the mean.
        self.query = torch.nn.Parameter(torch.zeros(n_heads, n_features))
        self.value = torch.nn.Linear(n_features, n_heads * n_scores)

    def forward(self, bags: list[torch.Tensor]) -> torch.Tensor:
        tokens = torch.cat(bags)
        owners = torch.repeat_interleave(torch.tensor([len(bag) for bag in bags]))
        logits = tokens @ self.query.T
        values = self.value(tokens).view(len(tokens), len(self.query), -1)
        largest = logits.new_zeros(len(bags), logits.shape[1]).index_reduce(
            0, owners, logits.detach(), "amax", include_self=False
        )
        weights = torch.exp(logits - largest[owners])
        weights = weights / torch.zeros_like(largest).index_add(0, owners, weights)[owners]
        shares = (weights[:, :, None] * values).sum(dim=1)
        return shares.new_zeros(len(bags), shares.shape[1]).index_add(0, owners, shares)


class AttentionProbe:
    """With `whiten`, it gets the tokens as `weighted` prepares them. `search_seconds` omits the last fit."""

    def __init__(self, whiten: bool = False) -> None:
        self.whiten = whiten

    def fit(self, bags: wgi.Bags, y: Any, groups: Any = None) -> "AttentionProbe":
        started = time.process_time()
        self.targets = Targets.of(y, len(bags))
        self.scaler = (wgi.make_method("weighted")[:-1] if self.whiten else wgi.Standardize()).fit(bags)
        tokens = self._tokens(bags)
        data = Training.of(bags, self.targets, None, join_copies(bags, groups))
        folds = tuning_folds(self.targets, data.groups, 0)
        trials = []
        for setting in product(HEADS, OPTIMISERS):
            paths = [self._path(tokens, fold, setting) for fold in folds]
            epochs = held_out_scores(data, folds, paths)
            best, losses = best_on_path(epochs, lambda one: one.calibrated(1.0).loss, patience=_PATIENCE)
            assert best is not None
            trials.append((min(losses), best.place, setting, best.calibrated(1.0).temperature))
        _, last_epoch, setting, self.temperature = min(trials)
        self.search_seconds = time.process_time() - started
        self.model = next(islice(self._epochs(tokens, np.arange(len(bags)), *setting), last_epoch, None))
        return self

    def predict_proba(self, bags: wgi.Bags) -> Any:
        scores = torch.from_numpy(self.temperature * _scores(self.model, self._tokens(bags)))
        return _by_class(scores).softmax(dim=1).numpy()

    def predict(self, bags: wgi.Bags) -> Any:
        return self.targets.names[self.predict_proba(bags).argmax(axis=1)]

    def _tokens(self, bags: wgi.Bags) -> list[torch.Tensor]:
        if self.whiten:
            whitened = self.scaler.transform(bags).load().instances
            return list(torch.tensor(whitened, dtype=torch.float32).split(bags.sizes.tolist()))
        mean, scale = (torch.tensor(part).float() for part in (self.scaler.mean_, self.scaler.scale_))
        return list(((torch.tensor(bags.instances).float() - mean) / scale).split(bags.sizes.tolist()))

    def _path(self, tokens: list[torch.Tensor], fold: Any, setting: tuple[Any, ...]) -> Iterator[Any]:
        for model in self._epochs(tokens, fold.train, *setting):
            yield None, _scores(model, [tokens[bag] for bag in fold.test])

    def _epochs(
        self, tokens: list[torch.Tensor], train: Any, n_heads: int, rates: Any
    ) -> Iterator[Attention]:
        torch.manual_seed(0)
        model = Attention(tokens[0].shape[1], n_heads, self.targets.n_scores)
        optimiser = torch.optim.AdamW(model.parameters(), rates[0], weight_decay=rates[1], fused=True)
        codes = torch.tensor(self.targets.values)
        rng = np.random.default_rng(0)
        for _ in range(_MOST_EPOCHS):
            for batch in np.array_split(rng.permutation(train), max(1, len(train) // _BATCH)):
                scores = _by_class(model([tokens[bag] for bag in batch]))
                optimiser.zero_grad()
                torch.nn.functional.cross_entropy(scores, codes[batch]).backward()
                optimiser.step()
            yield model


def _by_class(scores: torch.Tensor) -> torch.Tensor:
    """Two classes have one score, against a fixed zero."""
    return torch.nn.functional.pad(scores, (1, 0)) if scores.shape[1] == 1 else scores


def _scores(model: Attention, tokens: list[torch.Tensor]) -> Any:
    with torch.no_grad():
        starts = range(0, len(tokens), _SCORING_BATCH)
        scores = torch.cat([model(tokens[first : first + _SCORING_BATCH]) for first in starts])
    return scores.double().numpy()
