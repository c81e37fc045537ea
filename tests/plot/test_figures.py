import numpy as np
import pytest
from matplotlib import pyplot
from scipy.stats import ortho_group

import cl_geometry as clg
from cl_geometry import plot
from tests import oracle

LABELS = np.random.default_rng(0).permutation(np.repeat([r"$\cat$", "dog", "fox"], [30, 6, 2]))
GEOMETRY = clg.realize(clg.weights.supcon(LABELS), temperature=0.5)
SOFT = clg.weights.soft_supcon([0, 1, 2] * 3)


def turned(points, width=5):
    return np.pad(points, [(0, 0), (0, width - points.shape[1])]) @ ortho_group.rvs(width, 1, 0)


def test_heat_maps_show_every_class_on_one_scale():
    Z = 3 * turned(GEOMETRY.embedding)
    learned, predicted = plot.similarity_maps(Z, GEOMETRY, samples=6)
    prototypes = GEOMETRY.prototypes.repeat(2, axis=0)
    for ax in learned, predicted:
        assert np.allclose(ax.images[0].get_array(), prototypes @ prototypes.T)
    assert learned.images[0].get_clim() == predicted.images[0].get_clim()
    assert [tick.get_text() for tick in learned.get_xticklabels()] == [r"$\cat$", "dog", "fox"]


def test_the_scatter_has_the_predicted_similarity_across_and_the_learned_up():
    y = np.arange(30.0)
    ax = plot.similarity_scatter(2 * y, y, metric="euclidean")
    predicted, learned = np.asarray(ax.collections[0].get_offsets()).T
    assert predicted == pytest.approx(-oracle.upper(oracle.squared_distances(y)))
    assert learned == pytest.approx(4 * predicted)


@pytest.mark.parametrize("labels", [[0, 1, 2, 2], np.arange(25.0), np.arange(50.0).reshape(-1, 2)])
def test_a_rigid_motion_of_the_target_lands_on_it(labels):
    geometry = clg.realize(clg.weights.y_aware(labels), "euclidean")
    _, own = pyplot.subplots()
    ax = plot.aligned_embeddings(turned(geometry.embedding) + 7, geometry, ax=own)
    learned, predicted = (np.asarray(dots.get_offsets()) for dots in ax.collections)
    assert ax is own
    assert np.linalg.norm(learned[:, None] - predicted, axis=2).min(axis=1).max() < 1e-6
    assert learned.var(axis=0).sum() == pytest.approx(geometry.embedding.var(axis=0).sum())


def test_curves_are_means_over_runs_of_steps():
    history = {"loss": np.arange(200.0), "floor": 1.5}
    (ax,) = plot.training_curves(history)
    assert ax.lines[0].get_ydata() == pytest.approx(np.arange(0.5, 200, 2))
    assert set(ax.lines[1].get_ydata()) == {1.5}
    scores = {"evaluated": [0, 200], "procrustes_r2": [0.1, 0.9], "similarity_r2": [0.2, 0.8]}
    _, over_time = plot.training_curves(history | scores)
    assert over_time.lines[0].get_xydata().tolist() == [[0, 0.1], [200, 0.9]]


def test_the_verdict_map_is_realizable_only_where_the_simplex_fits():
    ax = plot.verdict_map(clg.sweep(SOFT, temperature=[0.5, 0.2], dim=[3, 2]))
    image, legend = ax.images[0], ax.get_legend()
    colours = {key.get_label(): key.get_facecolor() for key in legend.legend_handles}
    fits = (image.to_rgba(image.get_array()) == colours["realizable"]).all(axis=2)
    assert fits.tolist() == [[False, True], [False, False]]  # τ ≤ 0.326, and 3 dimensions


def test_a_gap_sweep_marks_the_limit():
    ax = plot.gap_sweep(clg.sweep(SOFT, temperature=[0.2, 0.5]), [[0.01, 0.02], [0.3, 0.4]])
    assert ax.lines[1].get_xydata().tolist() == [[0.2, 0.01], [0.2, 0.02], [0.5, 0.3], [0.5, 0.4]]
    assert ax.lines[2].get_xdata()[0] == pytest.approx(1.5 / np.log(100))
    assert plot.gap_sweep(clg.sweep(SOFT, dim=[2, 3])).lines[1].get_xdata()[0] == 3


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: plot.similarity_maps(np.ones((5, 2)), GEOMETRY), "5 rows, but target has 38"),
        (lambda: plot.similarity_scatter(np.eye(3), np.eye(3), [0, 1]), "labels has 2"),
        (lambda: plot.similarity_maps(np.eye(3), np.eye(3), axes=pyplot.gca()), "needs 2"),
        (lambda: plot.training_curves({}), "loss"),
        (lambda: plot.verdict_map(GEOMETRY), "sweep must be"),
        (lambda: plot.gap_sweep(clg.sweep(SOFT, dim=[2, 3]), [1]), "2 settings"),
        (lambda: plot.gap_sweep(clg.sweep(SOFT, "cosine", [0.1, 0.2], [3, 4])), "both"),
    ],
)
def test_bad_input_names_the_cause(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
