"""Other people's bag classifiers, each with a small search that sees only the training bags."""

from collections.abc import Iterator
from itertools import islice, pairwise
from math import ceil
from typing import Any, Self

import numpy as np
import sawmil
import torch
from pyriemann.estimation import Shrinkage
from pyriemann.tangentspace import TangentSpace
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC
from torchmil.models import ABMIL

import wgi
from wgi import Bags, TooLargeError
from wgi.experiments.evaluate.folds import Fold, cross_validation_folds

Array = np.ndarray

MANY_BAGS = 1000
SVM_COSTS = (1.0, 10.0, 100.0, 1000.0)
RBF_WIDTHS = (1 / 16, 1 / 4, 1.0, 4.0)  # γ times the total variance of the kernel's inputs


class Peer(ClassifierMixin, BaseEstimator):
    """The preprocessing and the validation folds that all peers share."""

    validation_folds = 3

    def __init__(self, *, ordered: bool = False) -> None:
        self.ordered = ordered

    def fit(self, bags: Bags, y: Array, groups: Array | None = None) -> Self:
        self.classes_, codes = np.unique(y, return_inverse=True)
        folds = cross_validation_folds(codes, groups, folds=self.validation_folds)
        # With many bags, one validation part already ranks the settings well.
        folds = folds[:1] if len(bags) > MANY_BAGS else folds
        # Checking the arguments of each tiny fit would take longer than the fit.
        with config_context(assume_finite=True, skip_parameter_validation=True):
            self._search_and_fit(self._prepare(bags, fit=True), codes, folds)
        return self

    def predict(self, bags: Bags) -> Array:
        return self.classes_[self._predict_codes(self._prepare(bags, fit=False))]

    def _prepare(self, bags: Bags, *, fit: bool) -> Bags:
        if fit:
            self.preparation_ = wgi.make_method("mean", ordered=self.ordered)[:-2].fit(bags)
        return self.preparation_.transform(bags).load()

    def _search_and_fit(self, bags: Bags, codes: Array, folds: list[Fold]) -> None:
        raise NotImplementedError

    def _predict_codes(self, bags: Bags) -> Array:
        raise NotImplementedError


class Attention(Peer):
    """torchmil's ABMIL on a two-layer instance encoder, with one output a class.

    One validation part picks the dropout and the number of epochs; the network is then trained on all bags.
    """

    validation_folds = 5
    dropouts = (0.1, 0.5)
    min_epochs = 10  # a few dozen validation bags can otherwise favour an untrained network
    max_epochs = 60
    patience = 8

    def _search_and_fit(self, bags: Bags, codes: Array, folds: list[Fold]) -> None:
        trials = [(*self._stop_early(bags, codes, folds[0], dropout), dropout) for dropout in self.dropouts]
        _, epochs, dropout = min(trials)
        self.chosen_ = {"dropout": dropout, "epochs": epochs}
        *_, self.network_ = islice(self._epochs(bags, codes, dropout), epochs)

    def _stop_early(self, bags: Bags, codes: Array, fold: Fold, dropout: float) -> tuple[float, int]:
        """The least validation loss, and the epoch that reached it."""
        held_out = bags[fold.test]
        truth = np.eye(len(self.classes_))[codes[fold.test]]
        best = (np.inf, 0)
        for epoch, network in enumerate(self._epochs(bags[fold.train], codes[fold.train], dropout), 1):
            if epoch < self.min_epochs:
                continue
            # The Brier score: one confident mistake would make cross-entropy stop while accuracy still rises.
            best = min(best, (np.square(network.probabilities(held_out) - truth).mean(), epoch))
            if epoch - best[1] >= self.patience:
                break
        return best

    def _epochs(self, bags: Bags, codes: Array, dropout: float) -> Iterator["Network"]:
        torch.manual_seed(0)
        network = Network(bags.n_features, len(self.classes_), dropout)
        batch_size = 64 if len(bags) > MANY_BAGS else 16
        rate = 1e-2 if len(bags) > MANY_BAGS else 2e-3
        optimizer = torch.optim.AdamW(network.parameters(), lr=rate, weight_decay=1e-2, fused=True)
        schedule = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.96)
        for _ in range(self.max_epochs):
            network.train()
            for batch in np.array_split(torch.randperm(len(bags)).numpy(), ceil(len(bags) / batch_size)):
                optimizer.zero_grad()
                torch.nn.functional.cross_entropy(network(bags[batch]), torch.tensor(codes[batch])).backward()
                optimizer.step()
            schedule.step()
            yield network

    def _predict_codes(self, bags: Bags) -> Array:
        return self.network_.probabilities(bags).argmax(axis=1)


class Network(torch.nn.Module):
    def __init__(self, n_features: int, n_classes: int, dropout: float) -> None:
        super().__init__()
        self.dropout = dropout
        self.rng = np.random.default_rng(0)
        self.first = torch.nn.Linear(n_features, 128)
        self.second = torch.nn.Linear(128, 64)
        self.abmil = ABMIL(in_shape=(64,), att_dim=32)
        self.abmil.classifier = torch.nn.Linear(64, n_classes)

    def forward(self, bags: Bags) -> torch.Tensor:
        large = bags.sizes > 100
        if large.all() or not large.any():
            return self._logits(bags)
        # Large bags go apart, or padding the others to their size would be most of the work.
        logits = torch.cat([self._logits(bags[~large]), self._logits(bags[large])])
        return logits[torch.from_numpy(np.argsort(np.argsort(large, kind="stable")))]

    def _logits(self, bags: Bags) -> torch.Tensor:
        hidden = self.first(torch.tensor(bags.instances, dtype=torch.float32)).relu_()
        if self.training and self.dropout:
            # NumPy draws the dropout mask several times faster than torch does on a CPU.
            kept = self.rng.random(hidden.shape, dtype=np.float32) >= self.dropout
            hidden = hidden * torch.from_numpy(kept * np.float32(1 / (1 - self.dropout)))
        encoded = self.second(hidden).relu_()
        if len(bags) == 1:
            return self.abmil(encoded[None])
        mask = np.arange(bags.sizes.max()) < bags.sizes[:, None]
        slots = torch.from_numpy(np.flatnonzero(mask))
        padded = encoded.new_zeros(mask.size, encoded.shape[1]).index_copy_(0, slots, encoded)
        return self.abmil(padded.view(*mask.shape, -1), torch.from_numpy(mask))

    def probabilities(self, bags: Bags) -> Array:
        self.eval()
        with torch.no_grad():
            logits = torch.cat([self(bags[start : start + 64]) for start in range(0, len(bags), 64)])
        return logits.softmax(dim=1).numpy()


class SetKernel(Peer):
    """sawmil's set kernel over an RBF, normalised in feature space, in scikit-learn's SVC.

    sawmil's own SVM takes two classes only, and would compute the kernel again for every setting.
    """

    max_instances = 100_000
    max_search_instances = 12_000

    def _search_and_fit(self, bags: Bags, codes: Array, folds: list[Fold]) -> None:
        if bags.n_instances > self.max_instances:
            raise TooLargeError(
                f"the kernel compares all pairs of instances, so it is run on at most {self.max_instances:,}"
            )
        gammas = [width / float(bags.instances.var(axis=0).sum()) for width in RBF_WIDTHS]
        if bags.n_instances > self.max_search_instances:
            gammas = [self._gamma_from_sample(bags, codes, gammas)]
        grams = {gamma: _set_kernel(bags, bags, gamma) for gamma in gammas}
        self.chosen_ = _search_svm(grams, codes, folds)
        self.bags_ = bags
        self.svm_ = SVC(kernel="precomputed", C=self.chosen_["C"]).fit(grams[self.chosen_["gamma"]], codes)

    def _gamma_from_sample(self, bags: Bags, codes: Array, gammas: list[float]) -> float:
        parts = ceil(bags.n_instances / self.max_search_instances)
        chosen = cross_validation_folds(codes, None, folds=parts)[0].test
        sample = bags[chosen]
        folds = cross_validation_folds(codes[chosen], None, folds=3)
        grams = {gamma: _set_kernel(sample, sample, gamma) for gamma in gammas}
        return _search_svm(grams, codes[chosen], folds)["gamma"]

    def _predict_codes(self, bags: Bags) -> Array:
        return self.svm_.predict(_set_kernel(bags, self.bags_, self.chosen_["gamma"]))


class _SinglePrecisionRBF(sawmil.RBF):
    """sawmil's RBF as one float32 product and an exponential in place, for speed."""

    def __call__(self, X: Array, Y: Array) -> Array:
        left = np.column_stack([2 * X, -np.square(X).sum(axis=1), -np.ones(len(X))]) * self.gamma
        right = np.column_stack([Y, np.ones(len(Y)), np.square(Y).sum(axis=1)])
        exponents = left.astype(np.float32) @ right.astype(np.float32).T
        return np.exp(exponents, out=exponents)


def _set_kernel(left: Bags, right: Bags, gamma: float) -> Array:
    """The normalised kernel, in blocks: sawmil holds all pairs of the instances it is given in memory."""
    kernel = sawmil.make_bag_kernel(_SinglePrecisionRBF(gamma=gamma), normalizer="none")
    rows = _blocks(left)
    columns = _blocks(right)
    gram = np.zeros((len(left), len(right)))
    for i, (row, row_bags) in enumerate(rows):
        for column, column_bags in columns[i if left is right else 0 :]:
            gram[row, column] = kernel(row_bags, column_bags)
    if left is right:
        gram = np.triu(gram) + np.triu(gram, 1).T
        squares = [gram.diagonal()] * 2
    else:
        squares = [np.concatenate([kernel(b, b).diagonal() for _, b in side]) for side in (rows, columns)]
    return gram / np.sqrt(np.outer(*squares))


def _blocks(bags: Bags, instances: int = 1000) -> list[tuple[slice, list[Any]]]:
    starts = np.unique(bags.offsets[:-1] // instances, return_index=True)[1]
    spans = [slice(*ends) for ends in pairwise([*starts, len(bags)])]
    return [(span, [sawmil.Bag(X=bag, y=0.0) for bag in bags[span]]) for span in spans]


class RbfMean(Peer):
    """Each bag's mean, classified by scikit-learn's RBF SVM."""

    def _search_and_fit(self, bags: Bags, codes: Array, folds: list[Fold]) -> None:
        means = _means(bags)
        gammas = [width / means.var(axis=0).sum() for width in RBF_WIDTHS]
        self.chosen_ = _search_svm({gamma: rbf_kernel(means, gamma=gamma) for gamma in gammas}, codes, folds)
        self.svm_ = SVC(**self.chosen_).fit(means, codes)

    def _predict_codes(self, bags: Bags) -> Array:
        return self.svm_.predict(_means(bags))


def _means(bags: Bags) -> Array:
    return np.add.reduceat(bags.instances, bags.offsets[:-1]) / bags.sizes[:, None]


def _search_svm(grams: dict[float, Array], codes: Array, folds: list[Fold]) -> dict[str, float]:
    """The γ and C with the most correct validation bags; ties go to the smoother model."""
    correct = {(gamma, C): 0 for gamma in grams for C in SVM_COSTS}
    for gamma, gram in grams.items():
        for fold in folds:
            train = fold.train
            test = fold.test
            seen = gram[np.ix_(train, train)]
            unseen = gram[np.ix_(test, train)]
            for C in SVM_COSTS:
                svm = SVC(kernel="precomputed", C=C).fit(seen, codes[train])
                correct[gamma, C] += np.sum(svm.predict(unseen) == codes[test])
    gamma, C = max(correct, key=correct.__getitem__)
    return {"gamma": gamma, "C": C}


class Riemann(Peer):
    """pyriemann's shrinkage and tangent space, then logistic regression.

    A bag's matrix is the second moment of its instances with a constant appended, which keeps the mean.
    """

    max_features = 24
    shrinkages = (0.01, 0.1, 0.5)
    costs = (0.1, 1.0, 10.0)

    def _search_and_fit(self, bags: Bags, codes: Array, folds: list[Fold]) -> None:
        self.pca_ = PCA(min(self.max_features, bags.n_features), svd_solver="covariance_eigh")
        self.pca_.fit(bags.instances)
        moments = self._moments(bags)
        spaces = {}
        vectors = {}
        correct = {(shrinkage, C): 0 for shrinkage in self.shrinkages for C in self.costs}
        for shrinkage in self.shrinkages:
            spaces[shrinkage] = TangentSpace(metric={"mean": "logeuclid", "map": "riemann"})
            tangent = spaces[shrinkage].fit_transform(Shrinkage(shrinkage).transform(moments))
            vectors[shrinkage] = tangent
            for fold in folds:
                train = fold.train
                test = fold.test
                logistic = LogisticRegression(max_iter=1000, tol=1e-3, warm_start=True)
                for C in self.costs:
                    # As weights, since versions of scikit-learn name the penalty differently.
                    logistic.fit(tangent[train], codes[train], np.full(len(train), C))
                    correct[shrinkage, C] += np.sum(logistic.predict(tangent[test]) == codes[test])
        shrinkage, C = max(correct, key=correct.__getitem__)
        self.chosen_ = {"shrinkage": shrinkage, "C": C}
        self.space_ = spaces[shrinkage]
        self.logistic_ = LogisticRegression(max_iter=1000).fit(
            vectors[shrinkage], codes, np.full(len(codes), C)
        )

    def _moments(self, bags: Bags) -> Array:
        # One common scale, so that the components are on average as large as the constant.
        scores = self.pca_.transform(bags.instances) / np.sqrt(self.pca_.explained_variance_.mean())
        augmented = np.column_stack([scores, np.ones(len(scores))])
        return np.stack([bag.T @ bag / len(bag) for bag in np.split(augmented, bags.offsets[1:-1])])

    def _predict_codes(self, bags: Bags) -> Array:
        shrunk = Shrinkage(self.chosen_["shrinkage"]).transform(self._moments(bags))
        return self.logistic_.predict(self.space_.transform(shrunk))
