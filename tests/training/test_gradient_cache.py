"""``cached_backward`` against one backward pass, and against sentence-transformers."""

import copy
import random

import numpy as np
import pytest
import torch
from torch import nn
from torch.testing import assert_close

from cl_geometry.training import CLIPLoss, SupConLoss, cached_backward

X = torch.tensor(np.random.default_rng(0).normal(size=(3, 40, 6)), dtype=torch.float32)


@pytest.fixture(autouse=True)
def seeded():
    with torch.random.fork_rng():
        torch.manual_seed(0)
        yield


def network(*middle):
    return nn.Sequential(nn.Linear(6, 16), nn.GELU(), *middle, nn.Linear(16, 4))


def taken_gradients(*modules):
    together = nn.ModuleList(modules)
    gradients = [parameter.grad for parameter in together.parameters()]
    together.zero_grad()
    return gradients


@pytest.mark.parametrize("chunk_size", [1, 5, 7, 100])
def test_the_gradient_is_the_whole_batchs(chunk_size):
    towers, criterion = [network(), network()], CLIPLoss(learn_temperature=True)
    encoders, inputs = [*towers, towers[1]], (X[0], X[1], X[2, :13])

    def loss(u, v, hard):
        return criterion(u, v, negatives=hard)

    value = cached_backward(encoders, inputs, loss, chunk_size)
    found = taken_gradients(*towers, criterion)
    expected = loss(*[encoder(x) for encoder, x in zip(encoders, inputs, strict=True)])
    expected.backward()
    assert_close([value, found], [expected, taken_gradients(*towers, criterion)])
    assert not value.requires_grad


def test_every_global_generator_is_replayed_and_then_goes_on():
    model, criterion = network(nn.Dropout(0.5)), CLIPLoss()

    def encoder(x):
        return model(x + np.random.normal() + random.random())  # noqa: NPY002

    def by_hand():
        u, v = (torch.cat([encoder(chunk) for chunk in x.split(5)]) for x in X[:2])
        criterion(u, v).backward()

    results = []
    for step in by_hand, lambda: cached_backward(encoder, (X[0], X[1]), criterion, 5):
        for seed in torch.manual_seed, np.random.seed, random.seed:
            seed(1)
        step()
        results.append([taken_gradients(model), encoder(X[0]).detach()])
    assert_close(*results)


def test_only_one_chunks_activations_are_held():
    model, held, most = network(), [], [0]

    class Saved:
        def __init__(self, tensor):
            self.tensor, self.rows = tensor, len(tensor) * (tensor.shape[1:] == (16,))
            held.append(self.rows)
            most[0] = max(most[0], sum(held))

        def __del__(self):
            held.remove(self.rows)

    def encoder(x):
        with torch.autograd.graph.saved_tensors_hooks(Saved, lambda saved: saved.tensor):
            return model(x)

    encoder(X[0, :5]).sum().backward()
    of_one_chunk = most[0]
    cached_backward(encoder, (X[0], X[1]), CLIPLoss(), 5)
    assert most[0] == of_one_chunk > 0


def test_an_input_may_be_texts_or_a_dict_and_an_encoder_may_be_frozen():
    table, frozen = nn.Embedding(30, 4), network().requires_grad_(False)
    texts = ["x" * (k % 30) for k in range(40)]
    encoders = [
        lambda texts: table(torch.tensor([len(text) for text in texts])),
        lambda batch: frozen(batch["x"].mul_(batch["scale"])),
    ]
    cached_backward(encoders, (texts, {"x": X[0], "scale": 2}), CLIPLoss(), 7)
    found = taken_gradients(table)
    CLIPLoss()(encoders[0](texts), frozen(2 * X[0])).backward()
    assert_close(found, taken_gradients(table))


def test_one_input_of_views_adds_to_the_gradient_that_is_there():
    model, labels = network(), torch.arange(40) % 3
    views = X.transpose(0, 1)
    SupConLoss()(model(views), labels).backward()
    once = [parameter.grad.clone() for parameter in model.parameters()]
    cached_backward(model, views, lambda z: SupConLoss()(z, labels), 8)
    assert_close(taken_gradients(model), [2 * gradient for gradient in once])


def test_under_autocast_the_weights_still_get_their_gradient():
    model, criterion = network(), CLIPLoss(1)
    with torch.autocast("cpu", torch.bfloat16):
        cached_backward(model, (X[0], X[1]), criterion, 10)
    found = taken_gradients(model)
    criterion(model(X[0]), model(X[1])).backward()
    for ours, exact in zip(found, taken_gradients(model), strict=True):
        assert (ours - exact).norm() < 0.1 * exact.norm()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_it_equals_the_cached_loss_of_sentence_transformers_with_dropout():
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.losses import CachedMultipleNegativesRankingLoss

    model = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", device="cpu").train()
    parts = "wing", "engine", "rudder", "cabin", "wheel", "radio", "pump", "door"
    forms = "is the {} sound", "the {} works", "a {} of a ship"
    columns = [model.preprocess([form.format(part) for part in parts]) for form in forms]
    criterion = CLIPLoss(0.05, "rows")

    torch.manual_seed(1)
    theirs = CachedMultipleNegativesRankingLoss(model, mini_batch_size=2)(
        copy.deepcopy(columns), None
    )
    theirs.backward()
    expected = taken_gradients(model)
    torch.manual_seed(1)
    ours = cached_backward(
        lambda tokens: model(tokens)["sentence_embedding"],
        columns,
        lambda u, v, hard: criterion(u, v, negatives=hard),
        chunk_size=2,
    )
    assert_close([ours, taken_gradients(model)], [theirs, expected], rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("wrap", [lambda own: own, lambda own: lambda x: own(x)])
def test_batch_normalisation_is_refused_before_it_changes(wrap):
    model = network(nn.BatchNorm1d(16))
    with pytest.raises(ValueError, match=r"BatchNorm1d.*\.eval\(\)"):
        cached_backward(wrap(model), (X[0], X[1]), CLIPLoss(), 5)
    assert model[2].num_batches_tracked == 0
    assert cached_backward(wrap(model.eval()), (X[0], X[1]), CLIPLoss(), 5).isfinite()


def test_an_encoder_that_cannot_be_replayed_is_found_out():
    model, own = network(), torch.Generator()
    with pytest.raises(RuntimeError, match="gave other embeddings"):
        cached_backward(
            lambda x: model(x + torch.randn(x.shape, generator=own)), X[0], torch.sum, 5
        )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"chunk_size": 0}, "chunk_size"),
        ({"encoders": [nn.Identity()] * 3}, "3 entries, but inputs has 2"),
        ({"encoders": lambda x: {"z": x}}, "row for each of its 5 samples, got dict"),
        ({"inputs": {"a": X[0], "b": X[0, :3]}}, r"lengths \[3, 40\]"),
        ({"loss": torch.add}, r"one number, got shape \(40, 6\)"),
    ],
)
def test_bad_input_names_its_cause(arguments, message):
    good = {"encoders": nn.Identity(), "inputs": (X[0], X[1]), "loss": CLIPLoss(), "chunk_size": 5}
    with pytest.raises((ValueError, TypeError), match=message):
        cached_backward(**good | arguments)
