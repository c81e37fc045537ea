"""Judge each positive pair by its query, and by that query's other positives."""

import math
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from cl_geometry.base import limits
from cl_geometry.base.arrays import Array, Floats, Indices, row_blocks, squared_norms
from cl_geometry.base.budget import Budget
from cl_geometry.core.audit.mixture import Mixture
from cl_geometry.core.scoring.embedding import Embedding
from cl_geometry.core.scoring.logits import PlacedTower, place
from cl_geometry.core.weights.towers.two_towers import TwoTowerWeights

_RIVALS, _FITTED_PAIRS = (
    2_048,
    1_000,
)  # the documents that a pair is ranked among; the pairs that fit the model
_LEAST_POWER = 2.0  # With less, right documents could rank as wrong ones do.


class _Evidence(NamedTuple):
    """How much more similar each rival is than the pair's own document."""

    to_query: Array  # It is -inf where the rival is a positive of the query, and so no rival.
    to_others: Array  # which is to the mean of the query's other positives
    rivals: Indices  # the number that each pair has


@dataclass(eq=False)
class PairAudit:
    """A right document ranks near the top by those similarities, and a wrong one anywhere."""

    features: Embedding
    budget: Budget

    @cached_property
    def _positives(self) -> Any:
        weights = self.features.weights
        assert isinstance(weights, TwoTowerWeights)
        (rows, columns), support = weights.towers, weights.support
        if (count := weights.positive_count) > limits.TOWER_POSITIVES:
            raise ValueError(
                f"W has {count:,} positive pairs, and an audit takes {limits.TOWER_POSITIVES:,}; "
                "pass a part W[rows, columns]"
            )
        return support[rows.class_index][:, columns.class_index].tocsr()

    @cached_property
    def pairs(self) -> Indices:
        """CLIP's pairs are those that were given. Other matches are copies of their documents."""
        rows, columns = self._positives.nonzero()
        is_given = (rows == columns) | (self.features.weights.factors[0].name == "two_tower")
        return np.asarray(np.column_stack([rows, columns])[is_given], np.intp)

    def verdicts(self) -> Floats:
        """Return each pair's chance of being wrong, or NaN if the features say too little."""
        chances, count = np.zeros(len(self.pairs)), len(self.pairs)
        fitted = np.random.default_rng(0).permutation(count)[:_FITTED_PAIRS]
        for _ in range(2):  # In the second round a suspect no longer speaks for the others.
            trust, first = 1 - chances, [0.0, -1.0, 1.0]
            mixture = Mixture.fitted(partial(self._terms, self._evidence(fitted, trust)), first)
            for block in row_blocks(count, _RIVALS, least=1_024):
                terms = self._terms(
                    self._evidence(np.arange(count)[block], trust), mixture.parameters
                )
                chances[block] = mixture.chances(terms)
        return chances if mixture.beats(0.0, len(fitted)) else np.full(count, np.nan)

    @cached_property
    def _towers(self) -> tuple[PlacedTower, ...]:
        return tuple(place(self.features.towers, self.features.similarity.metric))

    @cached_property
    def _rivals(self) -> tuple[Indices, Floats]:
        """Some documents, with their points."""
        documents = self._towers[1]
        drawn = np.sort(np.random.default_rng(0).permutation(len(documents.points))[:_RIVALS])
        return drawn, documents.rows(drawn)

    def _evidence(self, chosen: Indices, trust: Floats) -> _Evidence:
        from scipy.sparse import csr_array

        self.budget.step("judging pairs")
        (queries, documents), (drawn, rivals) = self._towers, self._rivals
        (rows, columns), shape = self.pairs[chosen].T, self.features.weights.shape
        vouching = csr_array((trust, tuple(self.pairs.T)), shape)[rows]
        used, own = np.unique(vouching.indices), documents.rows(columns)
        sums = vouching[:, used] @ documents.rows(used) - trust[chosen, None] * own
        counts = vouching.sum(axis=1) - trust[chosen]
        tables = []
        # One further positive is weaker evidence than many, so the mean is drawn towards zero.
        for points, mass in (
            (queries.rows(rows), 1),
            (sums / (counts + 1)[:, None], counts / (counts + 1)),
        ):
            table = points @ rivals.T - np.vecdot(points, own)[:, None]
            if not self.features.similarity.spherical:
                squares = squared_norms(rivals) - squared_norms(own)[:, None]
                table -= np.reshape(mass, (-1, 1)) * squares / 2
            tables.append(table.astype(np.float32))
        is_rival = self._positives[rows][:, drawn].toarray() == 0
        weights = self.features.weights
        assert isinstance(weights, TwoTowerWeights)
        # An excluded document may well be relevant, but one that is on no list is as good as any.
        if weights.left_out is not None and not weights.left_out.lists_candidates:
            classes = weights.towers[0].class_index[rows], weights.towers[1].class_index[drawn]
            is_rival &= ~weights.left_out.table(*classes)
        return _Evidence(np.where(is_rival, tables[0], -np.inf), tables[1], is_rival.sum(axis=1))

    def _terms(self, evidence: _Evidence, parameters: Floats) -> Floats:
        """The likelihoods are relative to that of a wrong document, whose rank is uniform.

        A right one's rank, as a share u of the rivals, has the distribution 1 - (1 - u^a)^b. With
        a < 1 and b > 2 its density falls to 0 at the last rank, which tells the two kinds apart.
        """
        weight, odds, surplus = map(math.exp, parameters)
        a, b, places = odds / (1 + odds), _LEAST_POWER + surplus, evidence.rivals + 1
        ranks = np.count_nonzero(evidence.to_query > -weight * evidence.to_others, axis=1)
        before, after = ((1 - ((ranks + k) / places) ** a) ** b for k in (0, 1))
        right = np.log((before - after) * places + 1e-300)
        return np.column_stack([right, 0 * right])
