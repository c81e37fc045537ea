import io

import numpy as np
import pytest

import cl_geometry as clg
from cl_geometry.plot.class_cosines import learned_beside_predicted
from tests import oracle


def test_the_figure_shows_predicted_against_learned_cosines():
    labels = np.array(["$a^$", "b", "c"])[oracle.labels_of([6, 3, 2])]
    geometry = clg.realize(clg.weights.supcon(labels), temperature=0.5)
    learned = np.eye(3)[geometry.weights.class_index]
    figure = learned_beside_predicted({"run": (learned, geometry)}, "title")
    figure.savefig(io.BytesIO())  # a label that is bad mathematics must still draw
    predicted, drawn = np.array(figure.axes[2].collections[0].get_offsets()).T
    assert predicted == pytest.approx(oracle.cosines(geometry.prototypes))
    assert drawn == pytest.approx(0)
    assert all(axes.get_xlabel() and axes.get_ylabel() for axes in figure.axes[:3])
