"""The loss of two towers on the sphere, with its certificate, its scaling and its starts."""

from dataclasses import dataclass

import numpy as np

from cl_geometry.base.arrays import Floats, padded, unit_rows
from cl_geometry.core.solvers.block_descent import PointLandscape
from cl_geometry.core.solvers.block_points import BlockPoints
from cl_geometry.core.solvers.descent import Stop
from cl_geometry.core.solvers.scaling import Scaling
from cl_geometry.core.solvers.towers.certificate import TowerCertificate
from cl_geometry.core.solvers.towers.loss import TowerLoss
from cl_geometry.core.solvers.towers.stiff_pairs import StiffPairs
from cl_geometry.core.solvers.towers.terms import SoftmaxTerm
from cl_geometry.core.weights.towers.two_towers import COLUMNS

_EXACT_SPECTRUM = 300  # with more blocks in both towers, a random projection finds the axes
_POWER_STEPS = 4
_GROWING_ROUND, _FULL_ROUND = 60, 400  # the fewest steps, while axes may be added and after that


@dataclass(frozen=True)
class TowerLandscape(PointLandscape[TowerLoss]):
    def certify(self, points: BlockPoints) -> TowerCertificate:
        return TowerCertificate.at(self.loss, points, self.similarity.temperature)

    def scaling(self, points: BlockPoints, gap: float) -> Scaling:
        stiff = StiffPairs.of(self.loss, self.similarity.temperature, gap)
        return stiff or super().scaling(points, gap)

    @property
    def enough_dim(self) -> int:
        """At an optimum each tower lies in the span of the other. One more axis eases descent."""
        return min(self.loss.split, len(self.loss) - self.loss.split) + 1

    def round(self, steps: int, goal: float, dim: int) -> Stop:
        """Let descent check the certificate as it goes, since a restart would cost far more."""

        def is_proved(position: Floats) -> bool:
            return self.certify(BlockPoints.of_vector(position, len(self.loss))).optimal

        least = _FULL_ROUND if dim >= self.enough_dim else _GROWING_ROUND
        return Stop(max(steps, least), goal, is_proved=is_proved)

    def random_start(self, dim: int, rng: np.random.Generator) -> Floats:
        """Return random rows, with each column near the rows that draw it."""
        rows, table = unit_rows(rng.normal(size=(self.loss.split, dim))), self._attraction()
        noise = rng.normal(size=(table.shape[1], dim)) * (1e-3 / table.shape[1])
        return np.vstack([rows, unit_rows(table.T @ rows + noise)])

    def spectral_start(self, dim: int, rng: np.random.Generator) -> Floats:
        """Return the leading singular vectors of the weights, less their mean, as unit vectors."""
        loss, (rows, columns) = self.loss, self.loss.blocks
        table = self._attraction()
        degrees = np.append(table.sum(axis=1), table.sum(axis=0)) + 0.1 * loss.fractions
        table -= np.outer(table.sum(axis=1), 2 * loss.fractions[columns])
        table /= np.sqrt(np.outer(degrees[rows], degrees[columns]))
        # Matched classes have equal singular values, so any exact choice of axes leaves most out.
        if dim < min(table.shape) or min(table.shape) > _EXACT_SPECTRUM:
            basis = rng.normal(size=(len(table), min(dim, *table.shape)))
            for _ in range(_POWER_STEPS):
                basis = np.linalg.qr(table @ (table.T @ basis))[0]
            left, values, right = np.linalg.svd(basis.T @ table, full_matrices=False)
            left = basis @ left
        else:
            left, values, right = np.linalg.svd(table, full_matrices=False)
        points = padded(np.vstack([left, right.T]) * values, dim)
        return unit_rows(
            points + 1e-3 * values[0] * rng.normal(size=points.shape) / len(loss) + 1e-30
        )

    def _attraction(self) -> Floats:
        """Return how strongly each row block and each column block draw each other."""
        loss = self.loss
        table = np.zeros((loss.split, len(loss) - loss.split))
        for tower, term in loss.terms.items():
            own = term.target if isinstance(term, SoftmaxTerm) else term.masses * term.target
            if len(loss.matched):
                table[loss.partners[0], loss.partners[0]] += own[loss.partners[0], -1]
            else:
                table += own.T if tower == COLUMNS else own
        table /= table.sum()
        return table
