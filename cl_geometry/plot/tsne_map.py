"""Several groups of directions in one t-SNE."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from cl_geometry.base.arguments import as_integer, as_rows, directions
from cl_geometry.plot.canvas import SERIES, literal_legend, panels

_PERPLEXITY = 30


def tsne_map(
    groups: Mapping[str, Any], *, samples: int = 500, seed: int = 0, ax: Any = None
) -> Axes:
    """Draw named groups of embeddings in one t-SNE of their directions.

    Args:
        groups: An array of shape (rows, d) for each name, which is drawn as plain text. Rows of
            zeros have no direction, and are left out.
        samples: The most rows of each group that are shown.
        seed: The seed of the choice of rows and of t-SNE.
        ax: The Matplotlib axes to draw on, or None for a new figure.

    Returns:
        The axes.

    Examples:
        >>> from matplotlib.figure import Figure
        >>> from cl_geometry.plot import tsne_map
        >>> users, items = np.random.default_rng(0).normal(size=(2, 5, 3))
        >>> ax = tsne_map({"users": users, "items": items}, ax=Figure().subplots())
        >>> [text.get_text() for text in ax.get_legend().texts]
        ['users', 'items']
    """
    from sklearn.manifold import TSNE

    samples, seed = as_integer(samples, "samples"), as_integer(seed, "seed", least=0)
    rng, shown = np.random.default_rng(seed), {}
    for name, group in groups.items():
        rows = as_rows(group, name)
        shown[name] = directions(rows[rng.permutation(np.flatnonzero(rows.any(axis=1)))[:samples]])
    sizes, widths = [len(rows) for rows in shown.values()], {r.shape[1] for r in shown.values()}
    if len(widths) != 1 or sum(sizes) < 4:
        raise ValueError(
            f"groups must have one width and at least 4 nonzero rows, got the widths "
            f"{sorted(widths)} and {sum(sizes)} rows"
        )
    perplexity = min(_PERPLEXITY, (sum(sizes) - 1) / 3)
    start = "pca" if min(widths) > 1 else "random"
    tsne = TSNE(perplexity=perplexity, init=start, random_state=seed)
    places = np.split(tsne.fit_transform(np.concatenate(list(shown.values()))), np.cumsum(sizes))
    (axes,), drawn = panels(ax, 1), {}
    for name, own, (colour, marker) in zip(shown, places, itertools.cycle(SERIES)):
        x, y = own.T
        drawn[name] = axes.scatter(x, y, s=7, color=colour, marker=marker, linewidths=0, label=name)
    axes.set(xlabel="t-SNE 1", ylabel="t-SNE 2", xticks=[], yticks=[])
    literal_legend(axes, drawn, markerscale=2)
    return axes
