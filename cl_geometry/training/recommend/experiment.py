"""``train_recommender``: from interactions to a fitted model and its scores."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from numpy.typing import NDArray

from cl_geometry.base.arguments import as_integer
from cl_geometry.core.scoring import ranking
from cl_geometry.datasets.files import Folder
from cl_geometry.datasets.interactions.loading import load_interactions
from cl_geometry.datasets.interactions.pairs import Interactions
from cl_geometry.datasets.interactions.splits import SPLITS, InteractionSplit, split_interactions
from cl_geometry.training import processes
from cl_geometry.training.checkpoint import History
from cl_geometry.training.evaluation import Metrics
from cl_geometry.training.recommend import baselines, fitting, shape
from cl_geometry.training.recommend.recommender import Recommender
from cl_geometry.training.recommend.settings import (
    EaseSettings,
    LightGCNSettings,
    OptimumSettings,
    settings_for,
)
from cl_geometry.training.run import RunFolder, as_series, verdict_of


def train_recommender(
    data: Any = "ml-100k",
    model: str = "lightgcn",
    *,
    min_rating: float | None = None,
    min_per_user: int = 1,
    min_per_item: int = 1,
    split: str = "random",
    k: int | Sequence[int] = 20,
    seed: int = 0,
    device: str | torch.device = "auto",
    out: str | os.PathLike[str] | None = None,
    data_dir: Folder = None,
    progress: bool = True,
    **settings: Any,
) -> Recommender:
    """Fit a recommender to interactions, and score it on their validation and test pairs.

    A graph model stops early on the validation NDCG at the first ``k``, and ends in its best state.

    Args:
        data: What ``load_interactions`` takes or returns, which is filtered and then split; or an
            ``InteractionSplit``, which is used as it is.
        model: A graph model (``"lightgcn"``, ``"ncl"``, ``"protoau"``, or ``"protoau-authors"``
            for the loss and settings of its authors' code), a baseline (``"popularity"`` or
            ``"ease"``), or ``"optimum"`` for what ``realize`` finds for the training graph.
        min_rating: The least rating of a pair that is kept, or None to keep all.
        min_per_user: The least number of pairs of a user who is kept.
        min_per_item: The least number of pairs of an item that is kept.
        split: How each user's pairs are split: ``"random"`` or ``"time"``.
        k: The length of the list that Recall and NDCG score, or several lengths.
        seed: The seed of the split and of the training.
        device: A torch device, or ``"auto"`` for a GPU if there is one.
        out: A folder for checkpoints and results, or None to keep nothing. The same call resumes
            a run that was stopped, and loads one that finished.
        data_dir: The data folder, or None for ``$CL_GEOMETRY_DATA`` and then the user's cache.
        progress: Whether to show a progress bar on stderr.
        **settings: The model's own settings, such as ``dim``, ``steps`` or ``penalty``. One that
            is left out is the best that was found on the most similar known data set.

    Returns:
        The fitted ``Recommender``, with Recall and NDCG under ``"validation"`` and ``"test"``.

    Examples:
        >>> from cl_geometry.training.recommend import train_recommender
        >>> pairs = [(u, 100 * (u % 3) + i) for u in range(30) for i in range(12) if (u + i) % 4]
        >>> train_recommender(pairs, "ease", k=5).metrics["test"]["recall@5"]
        1.0
    """
    cutoffs, seed = ranking.as_cutoffs(k), as_integer(seed, "seed", least=0)
    parts = as_split(data, (min_rating, min_per_user, min_per_item), split, seed, data_dir)
    chosen, place = settings_for(model, parts, settings), processes.start(device)
    progress = progress and processes.rank() == 0
    head = {"model": model, "data": parts.description, "seed": seed, "k": cutoffs}
    with RunFolder.at(out, head | vars(chosen) | parts.fingerprints()) as folder:
        if finished := folder.finished():
            return Recommender(**vars(finished))
        recommender = _scored(_fitted(model, parts, chosen, folder, place, progress))
        folder.keep(recommender)
    return recommender


def _fitted(
    model: str,
    parts: InteractionSplit,
    chosen: Any,
    folder: RunFolder,
    place: torch.device,
    progress: bool,
) -> Recommender:
    cutoffs, seed = folder.settings["k"], folder.settings["seed"]
    history: History = {}
    prediction: dict[str, str] = {}
    if isinstance(chosen, LightGCNSettings):
        network = fitting.new_model(parts.train, parts.shape, chosen, seed).to(place)
        options = cutoffs[0], seed, folder.checkpoint, model if progress else None
        history = fitting.fit_model(network, parts.train, parts.validation, *options)
        with torch.no_grad():
            arrays = _sides(network().cpu().numpy(), parts)
            if (prototypes := network.prototypes()) is not None:
                users, items = prototypes.cpu().numpy()
                arrays |= {"user_prototypes": users, "item_prototypes": items}
    elif isinstance(chosen, OptimumSettings):
        rows, geometry = baselines.optimum(parts, chosen, seed, progress)
        arrays, prediction = _sides(rows, parts), verdict_of(geometry)
    elif isinstance(chosen, EaseSettings):
        arrays = {"item_weights": baselines.ease(parts, chosen.ridge)}
    else:
        arrays = {"item_scores": baselines.popularity(parts)}
    arrays |= {"user_ids": parts.user_ids, "item_ids": parts.item_ids}
    arrays |= {f"{name}_pairs": getattr(parts, name) for name in SPLITS}
    return Recommender(folder.settings, {}, arrays, as_series(history), prediction)


def as_split(
    data: Any, filters: tuple[float | None, int, int], by: str, seed: int, data_dir: Folder
) -> InteractionSplit:
    if isinstance(data, InteractionSplit):
        if filters != (None, 1, 1) or by != "random":
            raise ValueError("data is split already: filter it before split_interactions")
        return data
    loaded = data if isinstance(data, Interactions) else load_interactions(data, data_dir=data_dir)
    return split_interactions(loaded.filtered(*filters), by, seed)


def _sides(rows: NDArray[Any], split: InteractionSplit) -> dict[str, NDArray[Any]]:
    return {"user_embeddings": rows[: split.shape[0]], "item_embeddings": rows[split.shape[0] :]}


def _scored(model: Recommender) -> Recommender:
    """Return a fitted model with its metrics: the rankings' scores, and its embedding's shape."""
    arrays, cutoffs = model.arrays, model.settings["k"]
    metrics: dict[str, Metrics] = {name: dict(model.evaluate(cutoffs, name)) for name in SPLITS[1:]}
    if "user_embeddings" in arrays:
        sides = arrays["user_embeddings"], arrays["item_embeddings"]
        metrics["train"] = {}
        for name, found in metrics.items():
            found["alignment"] = shape.pair_alignment(*sides, arrays[f"{name}_pairs"])
        metrics["train"] |= shape.spread(*sides, arrays["train_pairs"])
    if "user_prototypes" in arrays:
        prototypes = arrays["user_prototypes"], arrays["item_prototypes"]
        metrics["train"] |= shape.prototype_spread(*prototypes)
    return replace(model, metrics=metrics)
