"""A code for "unlabelled" is never trained as a label unless the user says that it is one."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from cl_geometry.core.weights import placeholders
from cl_geometry.training import (
    CLIPLoss,
    Objective,
    SigLIPLoss,
    SoftSupConLoss,
    SupConLoss,
    YAwareLoss,
    train_encoder,
)
from tests.training.losses.cases import compiles

Z = torch.tensor(np.random.default_rng(0).normal(size=(6, 3)))
FORMS = list, np.array, torch.tensor, lambda labels: torch.tensor(labels, dtype=torch.float32)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("kind", "code"), [(SupConLoss, -1), (SoftSupConLoss, -100), (YAwareLoss, -999)]
)
def test_a_code_is_refused_until_it_is_ignored_or_taken_verbatim(kind, code, form):
    labels = np.array([0, 0, 2, 2, code, code])
    given = form(labels.tolist())
    with pytest.raises(ValueError, match=f"ignore_label={code}.*verbatim=True"):
        kind()(Z, given)
    assert_close(kind(ignore_label=code)(Z, given), kind()(Z[:4], labels[:4]))
    assert_close(kind(verbatim=True)(Z, given), kind()(Z, labels - code))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("labels", [[-1, -1, 1, 1, 1, 1], [-1] * 6, [-2, -2, -1, -1, 0, 0]])
@pytest.mark.parametrize("kind", [SupConLoss, YAwareLoss])
def test_ordinary_negative_labels_meet_no_question(kind, labels, form):
    assert_close(kind()(Z, form(labels)), kind()(Z, np.add(labels, 2)))


def test_a_batch_of_measures_may_have_a_lone_minus_one():
    y = torch.tensor([-1.0, 20, 21, 22, 23, 24])
    assert_close(YAwareLoss()(Z, y), YAwareLoss()(Z, y + 1))


@pytest.mark.parametrize("kind", [CLIPLoss, SigLIPLoss])
@pytest.mark.parametrize("form", FORMS)
def test_pairs_with_no_id_do_not_match_one_another(kind, form):
    with pytest.raises(ValueError, match=r"ids has -1.*an id of its own"):
        kind()(Z, Z, form([0, 1, 2, -1, -1, -1]))


@compiles
def test_a_compiled_loss_refuses_a_code_too():
    torch.compiler.reset()
    compiled = torch.compile(SupConLoss(), fullgraph=True, backend="aot_eager")
    labels = torch.tensor([0, 0, 2, 2, 3, 3])
    assert_close(compiled(Z, labels), SupConLoss()(Z, labels))
    with pytest.raises(ValueError, match="ignore_label=-1"):
        compiled(Z, labels - 1)


def test_a_device_marks_the_same_codes_without_reading_them():
    assert placeholders.class_codes(torch.tensor([-1.0, 0, 1])).tolist() == [True, False, False]
    assert not placeholders.class_codes(torch.tensor([-1.0, 1])).any()
    measures = torch.tensor([[-999.0, -999], [-3, -998]])
    assert placeholders.far_codes(measures).tolist() == [[True, False], [False, False]]
    for marked in placeholders.class_codes, placeholders.far_codes:
        assert marked(measures.to("meta")).is_meta


def test_a_run_asks_once_of_all_its_labels():
    def train(labels, objective="supcon"):
        data = np.eye(len(labels)), labels
        return train_encoder(
            torch.nn.Linear(len(labels), 2), objective, data, steps=9, batch_size=4
        )

    with pytest.raises(ValueError, match="train's labels has -1"):
        train([0, 0, 2, 2, -1, -1])
    assert train([0, 0, 2, 2, -1, -1], Objective(verbatim=True)).metrics["train"]["loss"] > 0
    depths = [-1_000, -999, 0, 1, 2, 3]  # A batch that lacks the first has a lone -999.
    assert train(depths, Objective("y-aware", "euclidean")).metrics["train"]["loss"] > 0
