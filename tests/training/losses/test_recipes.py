"""The scripts of docs/recipes.md, run as they are printed, against the real packages."""

import os
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import torch

import cl_geometry as clg
from tests.test_docs import ROOT, blocks

# The trainers warn of things such as the lack of a GPU.
pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]


@pytest.fixture
def recipe(tmp_path, monkeypatch):
    """Run the script that has this name in it, and return its variables."""

    def run(name):
        (script,) = [each for each in blocks(ROOT / "docs/recipes.md", "python") if name in each]
        variables = {"__name__": "recipe"}
        exec(script, variables)
        return variables

    monkeypatch.chdir(tmp_path)
    with torch.random.fork_rng(), mock.patch.dict(os.environ):
        yield run


def test_a_sentence_transformers_trainer_lowers_the_loss_and_logs_the_gap(recipe):
    made = recipe("SentenceTransformerTrainer")
    logs = pd.DataFrame(made["trainer"].state.log_history[:-1])
    history, scored = logs.dropna(subset="gap"), logs.dropna(subset="eval_explained")
    best = scored.loc[scored["eval_ndcg@10"].idxmax()]
    assert scored.eval_effective_rank.nunique() == 4
    kept = made["validation"](made["model"])
    assert kept == pytest.approx({name: best[f"eval_{name}"] for name in kept}, abs=1e-5)
    assert history.floor.tolist() == [0] * 4
    assert history.gap.tolist() == pytest.approx(history.loss.tolist(), abs=1e-4)
    assert history.loss.iloc[-1] < history.loss.iloc[0] / 2
    # The first document comes three times, so two queries each lose two of their eight candidates.
    collapsed = made["trainer"].loss.criterion.last_batch.collapsed
    assert collapsed == pytest.approx(np.log([6, 6, 8, 8]).mean())


def test_a_lightning_module_logs_the_floor_and_closes_the_gap(recipe):
    made = recipe("lightning")
    trainer, model, (images, captions, ids) = made["trainer"], made["model"], made["pairs"][512:]
    logs = pd.read_csv(f"{trainer.log_dir}/metrics.csv")
    history = logs.dropna(subset="gap")
    kept = clg.evaluate((model.images(images), model.captions(captions)), clg.weights.clip(ids))
    assert kept.explained == pytest.approx(logs["val/explained"].max())
    assert history.floor.min() > 0.4
    assert history.gap.tolist() == pytest.approx((history.loss - history.floor).tolist(), abs=1e-5)
    assert history.gap.iloc[-1] < history.gap.iloc[0] / 50
    stored = torch.load(trainer.checkpoint_callback.best_model_path, weights_only=True)
    learned = stored["state_dict"]["criterion.log_temperature"].exp().item()
    assert learned == model.criterion.temperature.item() != pytest.approx(0.07, rel=0.01)


def test_a_saved_sentence_transformer_ends_in_the_head(recipe):
    made = recipe("ContrastiveHead")
    loaded = made["SentenceTransformer"]("runs/with-head")
    expected = made["head"].transform(made["features"])
    assert loaded.encode(made["texts"]) == pytest.approx(expected, abs=1e-4)


def test_a_batch_of_eight_chunks_is_trained_as_one(recipe):
    made = recipe("chunk_size")
    assert made["criterion"].last_batch.collapsed == pytest.approx(np.log(512))
    assert made["losses"][-1] < made["losses"][0] / 2


def test_each_matryoshka_width_has_its_queue_and_ranks_well(recipe):
    made = recipe("ModuleList")
    reports = [own.last_batch for own in made["criteria"]]
    assert [own.collapsed for own in reports] == pytest.approx([np.log(32 + 256)] * 3)
    assert all(own.floor > 0.3 for own in reports)
    scores = [row.score for row in made["board"].rows]
    assert scores == sorted(scores, reverse=True)
    assert scores[-1] > 0.7


def test_training_with_mined_negatives_stays_above_its_optimum(recipe):
    made = recipe("topk")
    losses, expected = made["losses"], made["expected"]
    assert expected.floor == 0 < expected.optimum < np.mean(losses[-20:]) < np.mean(losses[:5])


def test_a_student_that_can_match_its_teacher_does(recipe):
    divergences = recipe("ListwiseLoss")["divergences"]
    assert divergences[-1] < 1e-3 < 0.1 < divergences[0]
