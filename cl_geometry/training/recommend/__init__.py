"""Graph recommenders and their baselines, beside the geometry that the graph asks for."""

from cl_geometry.training.recommend.experiment import train_recommender
from cl_geometry.training.recommend.recommender import Recommender, load_recommender
from cl_geometry.training.recommend.tuning import Tuning, tune_recommender

__all__ = ["Recommender", "Tuning", "load_recommender", "train_recommender", "tune_recommender"]
