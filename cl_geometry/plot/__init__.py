"""Figures that take results and return Matplotlib axes. Pass your own axes to compose them."""

from cl_geometry.plot.comparisons import beside_held_out, class_map, excess_by_label, excess_by_size
from cl_geometry.plot.curves import seed_curves, training_curves
from cl_geometry.plot.embeddings import aligned_embeddings, similarity_maps, similarity_scatter
from cl_geometry.plot.factors import factor_scatter
from cl_geometry.plot.heads import head_curves
from cl_geometry.plot.leaderboards import ranking
from cl_geometry.plot.sweeps import gap_sweep, verdict_map
from cl_geometry.plot.tsne_map import tsne_map

__all__ = [
    "aligned_embeddings",
    "beside_held_out",
    "class_map",
    "excess_by_label",
    "excess_by_size",
    "factor_scatter",
    "gap_sweep",
    "head_curves",
    "ranking",
    "seed_curves",
    "similarity_maps",
    "similarity_scatter",
    "training_curves",
    "tsne_map",
    "verdict_map",
]
