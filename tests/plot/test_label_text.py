import io

import numpy as np
import pytest
from matplotlib import rc_context

import cl_geometry as clg
from cl_geometry import plot
from cl_geometry.plot.class_cosines import learned_beside_predicted
from cl_geometry.plot.optimum import asked_beside_attained, optimum_map

NAMES = [r"$\frac{$", "$5 to $10", "_other"]
GEOMETRY = clg.realize(clg.weights.supcon(NAMES * 3))
Z = np.random.default_rng(0).normal(size=(9, 3))
FIGURES = {
    "maps": lambda: plot.similarity_maps(Z, GEOMETRY)[0],
    "aligned": lambda: plot.aligned_embeddings(Z, GEOMETRY),
    "weights": lambda: asked_beside_attained(GEOMETRY)[0],
    "optimum": lambda: optimum_map(GEOMETRY),
    "cosines": lambda: learned_beside_predicted({"run": (Z, GEOMETRY)}, "title"),
    "tsne": lambda: plot.tsne_map(dict.fromkeys(NAMES, Z)),
    "series": lambda: plot.seed_curves({name: {1: [0, 1]} for name in NAMES}, "x", "y"),
    "ticks": lambda: plot.seed_curves({"one": dict.fromkeys(NAMES, (0, 1))}, "x", "y"),
}


@pytest.mark.parametrize("figure", FIGURES)
def test_a_dollar_in_a_label_is_no_mathematics(figure):
    picture = io.StringIO()
    with rc_context({"svg.fonttype": "none"}):
        FIGURES[figure]().figure.savefig(picture, format="svg")
    assert [name for name in NAMES if f">{name}</text>" not in picture.getvalue()] == []


def test_the_map_of_an_optimum_keeps_its_distances():
    geometry = clg.realize(clg.weights.y_aware([[0, 0], [3, 0], [0, 4], [1, 1]]), "euclidean")
    drawn = optimum_map(geometry).collections[0].get_offsets()
    assert clg.procrustes_r2(drawn, geometry.prototypes) == pytest.approx(1)
