"""A LightGCN step beside PyTorch Geometric's, and the memory that Gowalla takes."""

import multiprocessing
import warnings
from collections.abc import Callable, Iterator

import torch
from torch import Tensor, nn

from benchmarks.measure import Row, duration, mebibytes, race, timed
from cl_geometry.datasets import InteractionSplit, load_interactions, split_interactions
from cl_geometry.training.recommend import train_recommender
from cl_geometry.training.recommend.fitting import new_model
from cl_geometry.training.recommend.graph import adjacency
from cl_geometry.training.recommend.settings import LightGCNSettings
from cl_geometry.training.recommend.triples import Triples

SETTINGS = LightGCNSettings(dim=64, layers=3, batch_size=4_096)


def stepper(model: nn.Module, loss: Callable[[], Tensor]) -> Callable[[], float]:
    optimiser = torch.optim.Adam(model.parameters(), fused=True)

    def step() -> float:
        optimiser.zero_grad()
        (value := loss()).backward()
        optimiser.step()
        return value.item()

    return step


def geometric(split: InteractionSplit, table: Tensor, triples: Tensor) -> Callable[[], float]:
    from torch_geometric.nn import LightGCN  # late, so that Gowalla's memory is without it

    graph = adjacency(split.train, split.shape)
    scale = graph.sum(axis=1).clip(min=1) ** -0.5
    graph = (graph * scale * scale[:, None]).tocsr().astype("float32")
    parts = (torch.from_numpy(part) for part in (graph.indptr, graph.indices, graph.data))
    with warnings.catch_warnings(action="ignore"):  # that CSR tensors are in beta
        matrix = torch.sparse_csr_tensor(*parts, graph.shape).to(table.device)
    model = LightGCN(len(table), SETTINGS.dim, SETTINGS.layers, normalize=False).to(table.device)
    model.embedding.weight.data.copy_(table)
    edges = torch.cat([triples[[0, 1]], triples[[0, 2]]], dim=1)

    def loss() -> Tensor:
        weight = SETTINGS.penalty / 2  # its penalty has no half
        ranks = model(matrix, edges).chunk(2)
        return model.recommendation_loss(*ranks, triples.flatten(), weight)

    return stepper(model, loss)


def step_speed(split: InteractionSplit, device: str) -> str:
    model = new_model(split.train, split.shape, SETTINGS, seed=0).to(device)
    triples = torch.from_numpy(Triples(split.train, split.shape, SETTINGS.batch_size, 0).at(0))
    triples = triples.to(device)
    peer = geometric(split, model.table, triples)
    ours = stepper(model, lambda: model.loss(model.terms(triples, epoch=0)))
    for _ in range(3):
        torch.testing.assert_close(ours(), peer(), rtol=1e-5, atol=0)
    own, other = race(ours, peer, rounds=15)
    times = f"{duration(own)} against {duration(other)}"
    return f"{other / own:.1f}× faster than PyTorch Geometric ({times})"


def gowalla() -> str:
    seconds, run = timed(lambda: train_recommender("gowalla", device="cpu", progress=False))
    recall = run.metrics["test"]["recall@20"]
    return f"{mebibytes('VmHWM'):,.0f} MiB, in {duration(seconds)}; test Recall@20 {recall:.3f}"


def run() -> Iterator[Row]:
    split = split_interactions(load_interactions("ml-1m"))
    work = "a LightGCN step on MovieLens-1M"
    yield work, step_speed(split, "cpu")
    if torch.cuda.is_available():
        yield f"{torch.cuda.get_device_name()}: {work}", step_speed(split, "cuda")
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        yield "LightGCN on Gowalla, from file to test scores", pool.apply(gowalla)
