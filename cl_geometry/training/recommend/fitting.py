"""A graph model on the one training loop. It sees the training and validation pairs only."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from cl_geometry.base.arrays import Indices
from cl_geometry.core.scoring import ranking
from cl_geometry.training import processes
from cl_geometry.training.checkpoint import Checkpoint, History
from cl_geometry.training.loop import ConstantRate, EarlyStopping, Readings, Schedule, fit, seeded
from cl_geometry.training.recommend.graph import Graph, pair_matrix
from cl_geometry.training.recommend.lightgcn import LightGCN
from cl_geometry.training.recommend.ncl import NCL
from cl_geometry.training.recommend.protoau import ProtoAU
from cl_geometry.training.recommend.protoau_authors import AuthorsProtoAU
from cl_geometry.training.recommend.settings import (
    AuthorsProtoAUSettings,
    LightGCNSettings,
    NCLSettings,
    ProtoAUSettings,
)
from cl_geometry.training.recommend.triples import Triples

_MODELS: dict[type, Any] = {
    LightGCNSettings: LightGCN,
    NCLSettings: NCL,
    ProtoAUSettings: ProtoAU,
    AuthorsProtoAUSettings: AuthorsProtoAU,
}


def new_model(
    train: Indices, shape: tuple[int, int], settings: LightGCNSettings, seed: int
) -> LightGCN:
    with seeded(torch.device("cpu"), seed):
        model: LightGCN = _MODELS[type(settings)](Graph(train, shape), settings)
    return model


def fit_model(
    model: LightGCN,
    train: Indices,
    validation: Indices,
    k: int,
    seed: int,
    checkpoint: Checkpoint | None,
    description: str | None,
) -> History:
    """Train the model, and leave it in the state that had the best NDCG@k on validation."""
    settings, shape = model.settings, model.graph.shape
    triples, seen = Triples(train, shape, settings.batch_size, seed), pair_matrix(train, shape)

    def loss_at(step: int) -> tuple[Tensor, Readings]:
        own = np.array(triples.at(step)[:, processes.own_share()])
        batch = torch.from_numpy(own).to(model.table.device)
        terms = model.terms(batch, epoch=step // triples.steps_per_epoch)
        return model.loss(terms), {name: term.item() for name, term in terms.items()}

    def evaluate() -> Readings:
        users, items = model.sides(model())
        _, by_user = ranking.ranking_scores(
            lambda rows: users[rows] @ items.T, seen, validation, [k]
        )
        return ranking.means(by_user)

    kind = ConstantRate if settings.constant_rate else Schedule
    schedule = kind(settings.steps, settings.learning_rate, seed=seed)
    stopping = EarlyStopping(f"ndcg@{k}", settings.patience)
    return fit(model, loss_at, schedule, evaluate, checkpoint, description, stopping)
