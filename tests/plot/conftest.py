import io

import matplotlib
import pytest

matplotlib.use("agg")


@pytest.fixture(autouse=True)
def every_figure_draws_and_has_labelled_axes():
    from matplotlib import pyplot

    yield
    figures = [pyplot.figure(number) for number in pyplot.get_fignums()]
    try:
        for figure in figures:
            figure.savefig(io.BytesIO(), dpi=30)
            drawn = [ax for ax in figure.axes if ax.has_data() and ax.get_label() != "<colorbar>"]
            assert all(ax.get_xlabel() and ax.get_ylabel() for ax in drawn)
    finally:
        pyplot.close("all")
