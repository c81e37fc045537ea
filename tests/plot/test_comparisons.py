import numpy as np
import pytest
import torch

import cl_geometry as clg
from cl_geometry import plot
from cl_geometry.training import SupConLoss
from tests import oracle

RNG = np.random.default_rng(0)
NAMES = np.array([rf"$\frac{{{k}" for k in range(12)])
INDEX = oracle.labels_of(range(2, 14))
MEANS = 2 * np.eye(16)[12 + np.arange(12) % 3] + np.eye(16)[:12]  # three groups, interleaved


@pytest.fixture(scope="module")
def found():
    Z, unseen = (MEANS[INDEX] + size * RNG.normal(size=(len(INDEX), 16)) for size in (0.05, 0.5))
    geometry = clg.realize(clg.weights.supcon(NAMES[INDEX]))
    return clg.compare(Z, geometry, held_out=(unseen, NAMES[INDEX]))


def test_the_map_puts_groups_together_and_names_its_cells(found):
    ax = plot.class_map(found)
    order = [NAMES.tolist().index(name.get_text()) for name in ax.get_yticklabels()]
    assert np.count_nonzero(np.diff(np.array(order) % 3)) == 2
    expected = oracle.cosines(MEANS[order])
    np.testing.assert_allclose(oracle.upper(ax.images[0].get_array()), expected, atol=0.06)
    predicted = oracle.upper(plot.class_map(found, predicted=True).images[0].get_array())
    rows = [found.optimum.classes.tolist().index(NAMES[k]) for k in order]
    np.testing.assert_allclose(predicted, oracle.cosines(found.optimum.prototypes[rows]))


def test_of_many_classes_the_map_shows_the_worst_with_their_rivals(found, monkeypatch):
    monkeypatch.setattr("cl_geometry.plot.comparisons.MAPPED_CLASSES", 2)
    ax, worst = plot.class_map(found), found.by_class[0]
    assert {name.get_text() for name in ax.get_yticklabels()} == {worst.label, worst.rival}
    assert "2 of 12" in ax.get_title()


def test_each_class_is_drawn_at_its_size_and_the_worst_is_named(found):
    ax = plot.excess_by_size(found)
    for dots, one in zip(ax.collections, (found, found.held_out), strict=True):
        assert dots.get_offsets().tolist() == [[row.samples, row.excess] for row in one.by_class]
    assert ax.texts[0].get_text().startswith(found.held_out.by_class[0].label)


def test_the_bars_reach_each_sets_gap(found):
    heights = np.reshape([bar.get_height() for bar in plot.beside_held_out(found).patches], (4, 2))
    assert heights.sum(axis=0) == pytest.approx([found.entropic_gap, found.held_out.entropic_gap])


def test_a_continuous_label_is_drawn_along_its_range(found):
    y = RNG.normal(size=(40, 2))
    curve = clg.compare(y[:, 0], clg.realize(clg.weights.y_aware(y), "euclidean"))
    drawn = plot.excess_by_label(curve, column=1).lines[0].get_ydata()
    assert list(drawn) == [part.excess for part in curve.by_range if part.column == 1]
    for draw, wrong, message in [
        (plot.class_map, curve, "use excess_by_label"),
        (plot.beside_held_out, curve, "pass held_out="),
        (plot.excess_by_label, found, "use excess_by_size"),
        (plot.excess_by_size, curve.optimum, "what compare returns"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            draw(wrong)


def test_curves_take_a_list_of_last_batches():
    loss, reports = SupConLoss(), []
    for _ in range(3):
        loss(torch.tensor(RNG.normal(size=(6, 2))), [0, 0, 0, 1, 1, 1])
        reports.append(loss.last_batch)
    (ax,) = plot.training_curves(reports)
    assert [list(line.get_ydata()) for line in ax.lines] == [
        [report.loss for report in reports],
        [report.floor for report in reports],
    ]
    assert list(plot.training_curves([3.0, 2.0])[0].lines[0].get_ydata()) == [3, 2]
    for bad in ([None, *reports] * 999, dict.fromkeys(range(9_999)), ["text"] * 999, [], 3):
        with pytest.raises((ValueError, TypeError)) as caught:
            plot.training_curves(bad)
        assert len(str(caught.value)) < 200


def test_sweeps_over_other_settings_are_drawn():
    W = clg.weights.supcon(INDEX)
    ax = plot.gap_sweep(clg.sweep(W, temperature=0.5, epsilon=[0, 0.01, 0.5]))
    assert (ax.get_xlabel(), list(ax.lines[0].get_xdata())) == ("epsilon", [0, 0.01, 0.5])
    ax = plot.verdict_map(clg.sweep(W, ["cosine", "euclidean"], epsilon=[0, 0.5]))
    assert (ax.get_ylabel(), ax.get_xlabel()) == ("epsilon", "metric")
    assert ax.images[0].get_array().tolist() == [[3, 3], [0, 0]]
