"""Each call of docs/migrating.md for two towers, against open_clip and sentence-transformers."""

import importlib
import importlib.util
import math
import sys
from functools import partial
from unittest import mock

import numpy as np
import pytest
import torch
from torch.nn.functional import normalize
from torch.testing import assert_close

from cl_geometry.training import CLIPLoss, SigLIPLoss
from tests.training.losses.cases import value_and_gradients

U, V, *HARD = torch.tensor(np.random.default_rng(0).normal(size=(4, 7, 5)), dtype=torch.float32)
LOG_SCALE, BIAS = torch.tensor(math.log(1 / 0.07)), torch.tensor(-4.0)


@pytest.fixture(scope="module")
def open_clip():
    """open_clip's losses, without the rest of the package, which needs torchvision."""
    if (spec := importlib.util.find_spec("open_clip")) is None:
        pytest.skip("needs pip install --no-deps open_clip_torch==3.3.0")
    with mock.patch.dict(sys.modules, open_clip=importlib.util.module_from_spec(spec)):
        return importlib.import_module("open_clip.loss")


def test_clip_loss_is_that_of_open_clip(open_clip):
    def ours(u, v, log_scale):
        criterion = CLIPLoss()
        criterion.temperature = 1 / log_scale.exp()
        return criterion(u, v)

    def theirs(u, v, log_scale):
        return open_clip.ClipLoss()(normalize(u), normalize(v), log_scale.exp())

    assert_close(*(value_and_gradients(loss, U, V, LOG_SCALE) for loss in (ours, theirs)))


def test_siglip_loss_is_that_of_open_clip(open_clip):
    def ours(u, v, log_scale, bias):
        return SigLIPLoss(1 / log_scale.exp(), bias)(u, v)

    def theirs(u, v, log_scale, bias):
        return open_clip.SigLipLoss()(normalize(u), normalize(v), log_scale.exp(), bias)

    assert_close(*(value_and_gradients(loss, U, V, LOG_SCALE, BIAS) for loss in (ours, theirs)))


def ranking_loss(*columns, **options):
    from sentence_transformers.sentence_transformer.losses import MultipleNegativesRankingLoss

    peer = MultipleNegativesRankingLoss(None, **options)
    return peer.compute_loss_from_embeddings(list(columns), None)


SYMMETRIC = {"directions": ("query_to_doc", "doc_to_query"), "partition_mode": "per_direction"}


@pytest.mark.slow  # The package takes ten seconds to import.
@pytest.mark.parametrize("hard", [[], HARD], ids=["pairs", "hard negatives"])
@pytest.mark.parametrize(("direction", "options"), [("rows", {}), ("both", SYMMETRIC)])
def test_clip_loss_is_the_ranking_loss_of_sentence_transformers(direction, options, hard):
    def ours(u, v, *hard):
        return CLIPLoss(1 / 20, direction)(u, v, negatives=torch.cat(hard) if hard else None)

    def theirs(*columns):
        return ranking_loss(*columns, **options)

    columns = [column.double() for column in (U, V, *hard)]
    found, expected = (value_and_gradients(loss, *columns) for loss in (ours, theirs))
    assert_close(found, expected, rtol=1e-12, atol=1e-12)


@pytest.mark.slow
def test_its_joint_softmax_is_another_loss_whose_floor_is_log_2():
    joint = ranking_loss(torch.eye(4), torch.eye(4), directions=SYMMETRIC["directions"])
    assert joint.item() == pytest.approx(math.log(2), abs=1e-5)


@pytest.mark.slow
def test_the_dot_metric_is_their_dot_score():
    from sentence_transformers.util import dot_score

    ours = value_and_gradients(CLIPLoss(1 / 2, "rows", metric="dot"), U, V)
    theirs = value_and_gradients(partial(ranking_loss, scale=2, similarity_fct=dot_score), U, V)
    assert_close(ours, theirs)
