"""Graph recommenders and their baselines, beside the geometry that the graph asks for."""

from cl_geometry.base.printing import make_results_printable
from cl_geometry.training.recommend.experiment import train_recommender
from cl_geometry.training.recommend.recommender import Recommender, load_recommender
from cl_geometry.training.recommend.tuning import tune_recommender

__all__ = ["Recommender", "load_recommender", "train_recommender", "tune_recommender"]

make_results_printable()
