"""The figure of a ``Leaderboard``: each model's distance from the best, with its interval."""

from matplotlib.axes import Axes

from cl_geometry.base.wording import brief, short_label
from cl_geometry.core.scoring.evaluation.leaderboard import Leaderboard
from cl_geometry.plot.canvas import BLUE, GREY, VERMILION, panels

_NAME_LENGTH = 40


def ranking(board: Leaderboard, *, ax: Axes | None = None) -> Axes:
    """Draw each model's score, with the paired 95% interval of its difference from the best.

    A bar that reaches the line of the best model is within noise of it.

    Args:
        board: What ``cl_geometry.leaderboard`` returns.
        ax: The Matplotlib axes to draw on, or None for a new figure that is sized for the models.

    Returns:
        The axes.

    Examples:
        >>> from matplotlib.figure import Figure
        >>> from cl_geometry.plot import ranking
        >>> labels = np.arange(30) % 3
        >>> Z = np.array([[1, 0, 0], [1, 0, 1], [0, 1, 0]])[labels]
        >>> board = clg.leaderboard({"model": Z}, clg.weights.supcon(labels), dims=2)
        >>> [name.get_text() for name in ranking(board, ax=Figure().subplots()).get_yticklabels()]
        ['model', 'model (first 2)']
    """
    if not isinstance(board, Leaderboard):
        raise TypeError(f"board must come from leaderboard, got {brief(board)}")
    (ax,), best = panels(ax, 1, *ranking_size(board)), board.rows[0].score
    ax.axvline(best, color=GREY, lw=1, ls="--")
    kinds = {
        True: (BLUE, "o", "the best, or within noise"),
        False: (VERMILION, "s", "behind"),
        None: (GREY, "D", "no interval"),
    }
    drawn = {}
    for place, row in enumerate(board.rows):
        colour, marker, label = kinds[row.within_noise]
        (drawn[label],) = ax.plot(row.score, place, marker, color=colour, label=label)
        if row.interval:
            ax.plot([best + end for end in row.interval], [place] * 2, color=colour)
    names = [short_label(name, _NAME_LENGTH) for name in board.names]
    ax.set_yticks(range(len(names)), names, parse_math=False)
    ax.set(xlabel=board.by, ylim=(len(names) - 0.5, -0.5))
    ax.legend(
        handles=[*drawn.values()], frameon=False, ncols=3, loc="lower left", bbox_to_anchor=(0, 1)
    )
    return ax


def ranking_size(board: Leaderboard) -> tuple[float, float]:
    """Return the width and the height, in inches, at which so many models can be read."""
    return 7.5, min(1.4 + 0.28 * len(board), 30)
