"""``ContrastiveHead``: the scikit-learn transformer, and its ways out of the library."""

import math
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from cl_geometry.base import limits
from cl_geometry.base.arguments import (
    as_array,
    as_choice,
    as_integer,
    as_non_negative,
    as_positive,
    is_pandas,
    is_sparse,
    is_tensor,
)
from cl_geometry.base.arrays import Array, Floats
from cl_geometry.base.budget import Budget
from cl_geometry.base.matching import in_order_of, with_columns_of
from cl_geometry.base.source import Source
from cl_geometry.core.head import arguments, file
from cl_geometry.core.head.examples import Examples
from cl_geometry.core.head.fitting import fitted
from cl_geometry.core.head.linear_head import Affine
from cl_geometry.core.head.search import Search
from cl_geometry.core.head.summary import HeadSummary
from cl_geometry.core.scoring.checking import as_points, as_views
from cl_geometry.core.scoring.evaluation.result import Evaluation
from cl_geometry.core.scoring.evaluation.subject import Subject
from cl_geometry.core.weights.lazy import Weights
from cl_geometry.core.weights.towers.two_towers import TwoTowerWeights
from cl_geometry.io.atomic import writable

if TYPE_CHECKING:
    import torch

_FLOATS = [np.float64, np.float32]


class ContrastiveHead(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """The best linear map from your features for a contrastive loss, and what it gains.

        Z = X @ components_.T + intercept_

    It is a scikit-learn transformer. It starts from a closed form, descends on the loss under a
    penalty, and chooses its settings by cross-validation. The untouched features are always a
    candidate. Print a fitted head to read what it found.

    Args:
        dim: The width of the output. None lets the head take as many columns as it can use.
        scheme: What turns labels into weights: ``"supcon"``, ``"soft-supcon"``, ``"y-aware"``,
            ``"xclr"`` or ``"jaccard"`` with its default settings, or a function such as
            ``lambda y: weights.y_aware(y, 5)``.
        metric: ``"cosine"`` or ``"euclidean"``, by which the output will be compared.
        temperature: The τ of the loss, or ``"auto"`` for the one that suits the features.
        penalty: How strongly descent is held near its start, or ``"auto"``. With inf there is none.
        cv: The number of folds.
        progress: Whether to show a progress bar on stderr once a fit has taken two seconds.

    Examples:
        >>> labels, rng = np.arange(300) % 3, np.random.default_rng(0)
        >>> X = np.eye(6)[labels] + rng.normal(size=(300, 6)) * [0.2, 0.2, 0.2, 3, 3, 3]
        >>> head = clg.ContrastiveHead().fit(X, labels)
        >>> head.baseline_.scores["accuracy"] < 0.8, head.evaluation_.scores["accuracy"] > 0.99
        (True, True)
    """

    components_: Floats
    """The map, of shape (dim, features). For two towers it is that of the rows."""
    intercept_: Floats
    """What is added to the output, of shape (dim,). It is zero for two towers."""
    column_components_: Floats
    """For two towers, the map of the columns. At full width it is the identity."""
    evaluation_: Evaluation
    """The head's scores on the folds. It describes your samples, so a saved file lacks it."""
    baseline_: Evaluation
    """The same for the untouched features, or for their principal axes at a smaller ``dim``."""
    summary_: HeadSummary
    """The scores before and after, the settings that were chosen, and the curves."""

    def __init__(
        self,
        dim: int | None = None,
        *,
        scheme: str | Callable[[Any], Weights] = "supcon",
        metric: str = "cosine",
        temperature: float | str = "auto",
        penalty: float | str = "auto",
        cv: int = 3,
        progress: bool = True,
    ) -> None:
        self.dim, self.scheme, self.metric = dim, scheme, metric
        self.temperature, self.penalty, self.cv, self.progress = temperature, penalty, cv, progress

    def fit(self, X: Any, y: Any = None, groups: Any = None) -> Self:
        """Choose the settings, fit the head on all the samples, and estimate what it gains.

        Args:
            X: The features, of shape (n, d) or (n, views, d), or a tuple ``(queries, documents)``.
            y: The labels for ``scheme``, or any ``Weights``. It may be None for views.
            groups: The group of each sample or query, such as its patient or its topic. A group
                stays in one fold, so that the estimate is for groups that the head has not seen.

        Returns:
            The head itself.
        """
        metric = as_choice(self.metric, "metric", ("cosine", "euclidean"))
        dim = None if self.dim is None else as_integer(self.dim, "dim")
        temperature = _unless_auto(self.temperature, "temperature", as_positive)
        penalty = (
            math.inf
            if self.penalty == math.inf
            else _unless_auto(self.penalty, "penalty", as_non_negative)
        )
        cv = as_integer(self.cv, "cv", least=2)
        for name in [name for name in vars(self) if name.endswith("_") and name[0] != "_"]:
            delattr(self, name)
        subject = self._subject(X, y, metric)
        widths = [own.shape[1] for own in subject.embedding.towers]
        if dim is not None and dim > widths[-1]:
            raise ValueError(f"dim is {dim:,}, but X has only {widths[-1]:,} feature(s) to map")
        limits.require_fits("the head", max(widths), dim or widths[-1], "pass a smaller dim")
        if not subject.weights.source and is_pandas(X):
            groups = in_order_of(groups, Source.of(X), "groups", "X")
        with Budget(progress=bool(self.progress)) as budget:
            examples = Examples.checked(subject, cv, groups)
            found = fitted(Search(examples, dim, temperature, penalty, budget))
        maps = [own.explicit(width) for own, width in zip(found.head.maps, widths, strict=True)]
        maps = maps[::-1] if getattr(y, "direction", "") == "columns" else maps
        self.components_, self.intercept_ = maps[0]
        if maps[1:]:
            self.column_components_ = maps[1][0]
        self.evaluation_, self.baseline_, self.summary_ = found[1:]
        return self

    def _subject(self, X: Any, y: Any, metric: str) -> Subject:
        if isinstance(y, TwoTowerWeights):
            subject = arguments.two_towers(X, y, metric)
            validate_data(self, X[0], skip_check_array=True)
            return subject
        is_table = not arguments.is_two_towers(X) and (is_sparse(X) or as_array(X, "X").ndim != 3)
        if is_table:
            if getattr(X, "dtype", None) in (np.uint8, np.int8):
                as_points(X, "X", False)  # It asks what the bytes stand for, if that is in doubt.
            rows = validate_data(
                self, _plain(X), dtype=_FLOATS, ensure_min_samples=2, ensure_all_finite=False
            )
            X = X if is_pandas(X) else rows
            if y is None:
                raise ValueError(
                    "ContrastiveHead requires y to be passed, but the target y is None; only views "
                    "of shape (n, views, d) need no labels"
                )
        weights = None if y is None else arguments.as_weights(y, self.scheme)
        subject = arguments.one_tower(X, weights, metric)
        self.n_features_in_ = subject.embedding.towers[0].shape[1]
        return subject

    def transform(self, X: Any) -> Any:
        """Map features to their embedding.

        Args:
            X: Features of shape (n, d) or (n, views, d), or for two towers a tuple
                ``(queries, documents)``. One array alone is taken for the rows, or queries.

        Returns:
            An array of the same shape but for its width, or a pair of arrays. It is float32 if X
            is, and otherwise float64. The rows are not normalised.
        """
        check_is_fitted(self, "components_")
        if arguments.is_two_towers(X):
            documents = with_columns_of(X[1], X[0])
            return self.transform(X[0]), mapped(self, documents, "columns", "X[1]")
        if is_sparse(X) or is_pandas(X) or as_array(X, "X").ndim != 3:
            X = validate_data(self, _plain(X), dtype=_FLOATS, reset=False, ensure_all_finite=False)
        return mapped(self, X, "rows", "X")

    def _map(self, tower: str) -> Affine:
        check_is_fitted(self, "components_")
        if as_choice(tower, "tower", ("rows", "columns")) == "rows":
            return Affine(self.components_.T, self.intercept_)
        if not hasattr(self, "column_components_"):
            raise ValueError("this head was fitted on one tower, so it has no map for documents")
        return Affine(self.column_components_.T, self.intercept_)

    def to_torch(self, tower: str = "rows") -> "torch.nn.Linear":
        """Copy the map into a PyTorch layer, in float32.

        Args:
            tower: ``"rows"``, or ``"columns"`` for the documents of two towers.

        Returns:
            A ``torch.nn.Linear`` that gives what ``transform`` does.
        """
        import torch

        matrix, offset = map(torch.tensor, self._map(tower))
        # Random first weights would use up numbers of the user's generator.
        layer = torch.nn.Linear(len(matrix), len(offset), device="meta").to_empty(device="cpu")
        layer.load_state_dict({"weight": matrix.T, "bias": offset})
        return layer

    def save(self, path: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Write the map, the settings and ``summary_`` to a versioned .npz file, with no pickle.

        Args:
            path: The file. It appears only once it is whole.
            overwrite: Whether to replace a file that is not a saved head.
        """
        check_is_fitted(self, "components_")
        writable(path, None if overwrite else file.KIND)
        file.write(path, self.get_params(), vars(self))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Open a file that ``save`` wrote.

        Args:
            path: The file.

        Returns:
            The fitted head. If its ``scheme`` was a function, set that again before another fit.
        """
        parameters, attributes = file.read(path)
        head = cls(**parameters)
        for name, value in attributes.items():
            setattr(head, name, value)
        return head

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def __str__(self) -> str:
        return repr(getattr(self, "summary_", self))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "components_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _unless_auto(value: Any, name: str, check: Callable[[Any, str], float]) -> float | None:
    if isinstance(value, str):
        as_choice(value, name, ("auto",))
        return None
    return check(value, name)


def _plain(X: Any) -> Any:
    """scikit-learn cannot read a tensor that needs a gradient, or that is on a GPU."""
    return as_array(X, "X") if is_tensor(X) else X


def mapped(head: ContrastiveHead, features: Any, tower: str, name: str) -> Array:
    """Apply one tower's map to the last axis of an array. Messages call the array ``name``."""
    affine, (rows, views) = head._map(tower), as_views(features, name, False)
    assert affine.matrix is not None
    if rows.shape[1] != len(affine.matrix):
        raise ValueError(
            f"{name} has {rows.shape[1]:,} features, but the head expects {len(affine.matrix):,}"
        )
    points = affine(rows).astype(np.promote_types(rows.dtype, np.float32), copy=False)
    return np.stack(np.split(points, views), axis=1) if np.ndim(features) == 3 else points
