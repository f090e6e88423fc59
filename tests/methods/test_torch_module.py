"""`wgi.to_torch` against the NumPy model's own scores."""

import pickle

import numpy as np
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import wgi
from helpers import spread_only

METHODS = ["mean", "joint", "convex", "weighted[max_strength=8]", "lifted[n_components=6,n_landmarks=32,C=8]"]
DATA = wgi.datasets.make_bags(48, n_features=3, bag_size=(1, 12), informative_share=0.4, separation=6)
BAGS = [bag.astype(np.float32) for bag in DATA.bags]
NUMBERS = np.array([(bag[:, 0] * bag[:, 1]).mean() for bag in BAGS]) * 5 + 20
TARGETS = {
    "two classes": ("classification", DATA.labels),
    "three classes": ("classification", DATA.labels + (NUMBERS > 25)),
    "labels": ("multilabel", np.column_stack([DATA.labels, NUMBERS > 20])),
    "one label": ("multilabel", DATA.labels[:, None]),
    "numbers": ("regression", NUMBERS),
    "a column": ("regression", NUMBERS[:, None]),
    "two targets": ("regression", np.column_stack([NUMBERS, DATA.labels])),
}


@pytest.fixture(scope="module")
def torch():
    return pytest.importorskip("torch", reason="PyTorch is not installed")


@pytest.fixture(scope="module", params=METHODS)
def model(request, torch):
    return wgi.make_method(request.param, ordered=True).fit(BAGS, DATA.labels)


def padded(torch, bags, fill=np.nan):
    """Every other bag is padded on the left."""
    x = torch.full((len(bags), max(map(len, bags)) + 1, bags[0].shape[1]), fill)
    mask = torch.zeros(x.shape[:2], dtype=torch.long)
    for place, bag in enumerate(bags):
        rows = np.s_[-len(bag) :] if place % 2 else np.s_[: len(bag)]
        x[place, rows] = torch.tensor(bag)
        mask[place, rows] = 1
    return x, mask


def scores_of(model, bags):
    return getattr(model, "decision_function", model.predict)(bags)


def assert_same_scores(torch, model, bags=BAGS):
    x, mask = padded(torch, bags)
    expected = scores_of(model, bags)
    module = wgi.to_torch(model)
    assert np.ptp(expected) > 0
    for dtype, kept, error in [
        ("float64", "float64", 1e-8),
        ("float32", "float64", 2e-7),
        ("float32",) * 2 + (1e-4,),
    ]:
        found = module.to(getattr(torch, kept))(x.to(getattr(torch, dtype)), mask).numpy()
        assert (found.shape, found.dtype) == (expected.shape, dtype)
        np.testing.assert_allclose(found, expected, rtol=0, atol=error * np.abs(expected).max())


@pytest.mark.parametrize("targets", TARGETS)
@pytest.mark.parametrize("method", METHODS)
def test_the_module_gives_the_scores_for_every_task(torch, method, targets):
    task, y = TARGETS[targets]
    assert_same_scores(torch, wgi.make_method(method, task=task).fit(BAGS, y))


@pytest.mark.parametrize(
    "method",
    [
        *(f"weighted[statistic={name},max_strength=4]" for name in ("var", "cov", "mean_var", "mean_cov")),
        "weighted[whiten=false,max_strength=4]",
        "lifted[n_components=2,n_leading=4,n_whitened=4,n_moments=5]",
        "mean[classifier=svm,robust=true]",
        "joint[n_heads=2,max_features=2,ordered=true]",
    ],
)
def test_options_are_translated(torch, method):
    model = wgi.make_method(method).fit(BAGS, DATA.labels)
    assert_same_scores(torch, model, [bag * (1 + place) for place, bag in enumerate(BAGS[:9])])


@pytest.mark.parametrize("method", ["weighted[C=0.001,max_strength=2]", "lifted[C=1]"])
def test_many_wide_bags_are_translated(torch, method, rng):
    y = np.arange(1000) % 2
    bags = (rng.standard_normal((1000, 2, 200)) * (1 + y[:, None, None])).astype(np.float32)
    assert_same_scores(torch, wgi.make_method(method).fit(bags, y), [bags[0], bags[1, :1], bags[2]])


def test_a_tuned_and_biased_model_from_a_file(torch, tmp_path):
    tuned = wgi.make_method("joint", tune={"C": [0.3, 1]}, inner_folds=2)
    wgi.save(wgi.BiasedClassifier(tuned, bias=0.7).fit(BAGS, DATA.labels), tmp_path / "a.wgi")
    assert_same_scores(torch, wgi.load(tmp_path / "a.wgi"))


@pytest.mark.parametrize("method", METHODS)
def test_nearly_constant_tiny_and_large_features(torch, method, rng):
    def with_extras(bag):
        steps = rng.integers(0, 8, (len(bag), 3))
        # Constant but for the last bit; varying in the last three; and a first token as large as GPT-2's.
        extras = [
            0.7 + 6e-8 * (steps[:, 0] == 0),
            1700 + steps[:, 1] / 8192,
            1700.0 * (np.arange(len(bag)) == 0),
        ]
        return np.column_stack([bag[:, :2], 1e-33 * bag[:, 2], *extras]).astype(np.float32)

    bags = [with_extras(bag) for bag in BAGS]
    model = wgi.make_method(method).fit(bags, DATA.labels)
    assert np.ptp(model["scale"].limits_[:, 3]) == 0
    assert_same_scores(torch, model, [bag + np.float32([0, 0, 0, 1e-3, 0, 0]) for bag in bags])
    x, mask = padded(torch, bags)
    wgi.to_torch(model)(x.requires_grad_(), mask).sum().backward()
    assert x.grad.norm().isfinite()
    assert x.grad.flatten(0, 1).any(0).tolist() == [True, True, False, False, True, True]


def test_means_that_are_rounding_stay_constant(torch):
    bags, y = spread_only()
    bags = [
        (bag + 3).astype(np.float32) + np.float32([label, 0, 0]) for bag, label in zip(bags, y, strict=True)
    ]
    model = wgi.make_method("mean").fit(bags, y)
    assert model["pool"].noise_ is not None
    model["classify"].coef_[:] = [1, 1e3, 1e3]
    assert_same_scores(torch, model, bags)


@pytest.mark.parametrize("fill", [np.nan, np.inf, 3e38])
def test_gradients_are_the_models_own_and_padding_has_none(torch, model, fill, rng):
    # These include a bag of one instance, whose moments repeat an eigenvalue.
    bags = [BAGS[0][:1], *BAGS[1:6]]
    x, mask = padded(torch, bags, fill)
    wgi.to_torch(model)(x.requires_grad_(), mask).sum().backward()
    assert not x.grad[mask == 0].any()
    for bag, gradient, kept in zip(bags, x.grad, mask, strict=True):
        step = 1e-6 * rng.standard_normal(bag.shape)
        ahead, behind = model.decision_function([bag + step, bag - step])
        assert np.vdot(gradient[kept == 1].numpy(), step) == pytest.approx((ahead - behind) / 2, 1e-4, 1e-12)


def test_the_module_is_a_copy_that_pickles_and_loads_its_state(torch, model):
    x, mask = padded(torch, BAGS)
    module = wgi.to_torch(model)
    blank = wgi.to_torch(model)
    for values in blank.buffers():
        values.zero_()
    np.testing.assert_allclose(module(x, mask), model.decision_function(BAGS), atol=1e-5)
    blank.load_state_dict(module.state_dict())
    assert blank(x, mask).equal(module(x, mask))
    assert pickle.loads(pickle.dumps(module))(x, mask).equal(module(x, mask))


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_sixteen_bits_go_in_and_may_be_computed_in(torch, model, dtype):
    x = torch.tensor(max(BAGS, key=len))[None].to(getattr(torch, dtype))
    module = wgi.to_torch(model)
    np.testing.assert_allclose(module(x), model.decision_function(x), rtol=2e-7)
    narrow = module.to(x.dtype)(x)
    assert narrow.dtype == x.dtype
    np.testing.assert_allclose(narrow.float(), model.decision_function(x), rtol=0.1, atol=0.1)


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
@pytest.mark.parametrize("method", ["mean[ordered=true]", "weighted[statistic=mean_var,max_strength=8]"])
def test_sixteen_bits_add_up_a_long_bag(torch, method, dtype):
    model = wgi.make_method(method).fit(BAGS, DATA.labels)
    x = torch.tensor(max(BAGS, key=len)).repeat(6000, 1)[None].to(getattr(torch, dtype))
    assert x.shape[1] > 65_520
    expected = model.decision_function(x)
    assert abs(expected - model[-1].intercept_) > 0.2
    np.testing.assert_allclose(wgi.to_torch(model).to(x.dtype)(x).float(), expected, rtol=0.03, atol=0.03)


def test_autocast_narrows_nothing(torch, model):
    x, mask = padded(torch, BAGS)
    module = wgi.to_torch(model).float()
    with torch.autocast("cpu", torch.bfloat16):
        found = module(x, mask)
    assert found.equal(module(x, mask))


def test_an_exported_module_takes_other_batches_and_lengths(torch):
    module = wgi.to_torch(wgi.make_method("weighted", max_strength=8, ordered=True).fit(BAGS, DATA.labels))
    sizes = {0: torch.export.Dim("n_bags"), 1: torch.export.Dim("length")}
    exported = torch.export.export(module, padded(torch, BAGS[:4]), dynamic_shapes=[sizes, sizes]).module()
    x, mask = padded(torch, [bag[:3] for bag in BAGS[:7]])
    np.testing.assert_allclose(exported(x, mask), module(x, mask), rtol=1e-6)


def test_isolated_extremes_get_the_models_own_substitutes(torch):
    model = wgi.make_method("mean").fit(BAGS, DATA.labels)
    bags = [bag.copy() for bag in BAGS[:4]]
    bags[0][0, 0] = -9999
    bags[1][0, 1] = 1e7
    with pytest.warns(UserWarning, match="far from its other values"):
        assert_same_scores(torch, model, bags)


@pytest.mark.parametrize("method", ["vote", "mean-var", "mean-cov", "lda", "softmax", "log-cov", "auto"])
def test_other_methods_are_refused_by_name(torch, method):
    model = wgi.make_method(method).fit(BAGS[:12], DATA.labels[:12])
    with pytest.raises(ValueError, match=f"cannot translate {method}: it takes"):
        wgi.to_torch(model)


def test_other_steps_and_unfitted_models_are_refused(torch):
    for name, model in {
        "PerInstance": make_pipeline(wgi.PerInstance(StandardScaler()), wgi.JointSVM()),
        "SVC": wgi.make_method("mean", classifier=SVC()),
        "GaussianIntegrator": wgi.make_method("mean", weighting=wgi.LinearWeighting(c=2)),
        "Standardize": wgi.Standardize(),
    }.items():
        with pytest.raises(NotFittedError):
            wgi.to_torch(model)
        with pytest.raises(ValueError, match=f"cannot translate {name}:"):
            wgi.to_torch(model.fit(BAGS, DATA.labels))


def test_bad_tensors_are_named(torch):
    module = wgi.to_torch(wgi.make_method("mean").fit(BAGS, DATA.labels))
    x, mask = padded(torch, BAGS[:3])
    for arguments, message in [
        ((x[0], mask), r"shape \(n_bags, length, 3\)"),
        ((x[:, :, :1], mask), r"shape \(n_bags, length, 3\)"),
        ((x, mask[:1]), "the mask has shape"),
        ((x, (mask - 1) * 1e4), "bag 0 has a mask with other values"),
        ((x, mask * torch.tensor([[1], [1], [0]])), "bag 2 has no 1"),
        ((x,), "bag 0 has NaN"),
    ]:
        with pytest.raises(ValueError, match=message):
            module(*arguments)
