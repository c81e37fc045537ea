"""The size up to which each path is taken. docs/limits.md lists them for users."""

ARRAY_BYTES = 4 * 2**30
"""The largest single array that is built: dense weights, an embedding or prototypes."""

TABLE_BYTES = 2**29
"""A text file or a workbook, once unpacked. Its cells take up to forty times as much."""

SHEET_CELLS = 2**25
"""The cells of a sheet, with the empty ones that precede a filled one in its row."""

SPARSE_SAMPLES = 10**7
"""The rows of a sparse matrix in a file, which a few bytes can declare."""

COUNTED_SAMPLES = 5 * 10**7
"""The rows and columns of weights that are built from a count. `loss_range` needs 55 bytes each."""

EIGEN_CLASSES = 5_000
"""Distinct labels for which the table of log-weights is eigendecomposed."""

SCANNED_CLASSES = 65_536
"""Distinct labels for which every entry is checked for zeros or against a low-rank shape."""

TWIN_SAMPLES = 30_000
"""Rows of a plain matrix in which block structure is looked for."""

CONVEX_CLASSES = 1_000
"""Distinct labels for which the general solver runs with no limit on dimension."""

TOWER_CONVEX_PAIRS = 2_500_000
"""Distinct rows times distinct columns, for which two towers are solved in unlimited dimension."""

TOWER_PAIRS = 2**25
"""Distinct rows times distinct columns, for which two towers are solved in float64 at a width."""

TOWER_POSITIVES = 10**7
"""The positive pairs of two towers that have more pairs than that, or else they are refused."""

TOWER_MATCHED_CLASSES = 2_000
"""Distinct pairs of CLIP or SigLIP, past which both sides of a pair share one direction."""

OVERLAID_ENTRIES = 2**24
"""Points times width, up to which groups that were solved with no limit share all their axes."""

INTERIOR_POINT_BLOCKS = 100
"""Blocks for which the interior-point method, at B⁶/24 operations a step, backs up descent."""

REFERENCE_CLASSES = 150
"""Distinct labels that cvxpy is given."""

PRECISE_WORK = 10**8
"""K² (dim + 40), up to which K distinct labels are solved in float64 until they converge."""

FREE_WORK = 1.5e9
"""That work, summed over the steps of a search, which is done whether or not it gains much."""

DIRECT_LABELS = 2_500
"""Distinct labels of one or two columns, past which landmarks are tried."""

SAMPLED_BLOCK = 2_048
"""The most points in a sampled block. Blocks are used once the points would fill three."""

NEAREST_LABELS = 10_000
"""Distinct labels for which ``compare`` also descends from the learned embedding."""

ARRANGED_CLASSES = 20_000
"""SupCon classes of much the same size, past which ``loss_range`` takes random directions."""

SEARCHED_PAIRS_WORK = 3 * 10**7
"""K² (dim + 40), up to which ``loss_range`` searches for the K documents of CLIP or SigLIP."""

SEARCHED_BATCH_PAIRS = 2**19
"""The anchors times the candidates of a batch, up to which it searches among pairs with ids."""

ARRANGED_PAIRS_WORK = 45 * 10**7
"""Past those it estimates, from as many evenly spread directions as keep within this work."""

BATCH_ROWS = 2**21
"""The rows of a batch and its queue in ``loss_range``."""

SPLIT_POINTS = 1_000
"""Points among which classes that do not collapse are divided in limited dimension."""

LANDMARKS = 600
"""Labels that stand in for all the others in an approximate solve."""

UNIFORM_POINTS = 10_000
"""Points that ``most_uniform`` arranges."""

OPTIMUM_NODES = 10_000
"""Users and items whose graph is solved as a recommender."""

FALLBACK_DIM = 128
"""The dimension solved in when ``dim=None`` would pass a limit."""

EXACT_PAIRS = 20_000**2
"""Pairs summed for an exact loss or entropic bound; past this, anchors are sampled."""

BREAKDOWN_PAIRS = 100_000**2
"""Pairs summed to attribute the gap to every sample."""

SCORED_PAIRS = 2**32
"""Pairs that ``compare`` sums to score single samples. That is all pairs of 65,536."""

FLOAT64_PAIRS = 5_000**2
"""Pairs up to which each sample's loss and ranking are found in float64."""

EVALUATED_PAIRS = 2**36
"""Pairs up to which ``evaluate`` scores every anchor. That is all pairs of 262,144 samples."""

QUICK_PAIRS = 2**29
"""The same for the scores that ``compare`` and a training run carry."""

HEAD_BLOCK = 3_072
"""Samples, or for the closed form distinct labels, among which a head sees every pair."""

HEAD_WORK = 10**10
"""Pairs times (width + 100) that a step of a head's descent visits, unless one block has more."""

HEAD_SCORED, HEAD_GALLERY = 2_000, 8_000
"""The held-out and the training samples of a fold by which a head's settings are compared."""

PROBED_SAMPLES, PROBED_GROUPS = 10_000, 200
"""The samples on which ``group_leakage`` is measured, and the groups past which it is not."""

SCORED_CLASSES = 20_000
"""Distinct labels for which ``compare`` scores each class, and refines the place of a new label."""

STORED_KERNEL_CLASSES = 5_000
"""Distinct labels for which a callable kernel is saved, as a table of log-weights."""


def is_small(labels: int, dim: int) -> bool:
    return labels**2 * (dim + 40) <= PRECISE_WORK


def require_fits(what: str, rows: int, columns: int, alternative: str) -> None:
    """Refuse a float64 array past the limit before anything is allocated."""
    size = 8 * rows * columns
    if size > ARRAY_BYTES:
        raise ValueError(
            f"{what} would be {rows:,} × {columns:,} ({size / 2**30:,.1f} GiB), past the limit "
            f"of {ARRAY_BYTES / 2**30:g} GiB; {alternative}"
        )


def require_samples(samples: int, alternative: str) -> None:
    """Refuse weights that a few digits ask for, before anything is allocated."""
    if samples > COUNTED_SAMPLES:
        raise ValueError(
            f"W would have {samples:,} samples, past the limit of {COUNTED_SAMPLES:,}; "
            + alternative
        )
