"""SupCon with as many classes as iNaturalist 2018 has species."""

from collections.abc import Iterator

from benchmarks.measure import Row
from benchmarks.supcon import against_eigendecompositions


def run() -> Iterator[Row]:
    yield against_eigendecompositions(8142, 1000, 2, repeats=1)
