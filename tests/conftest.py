import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=int(os.environ.get("CL_GEOMETRY_EXAMPLES", "40")),
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")
os.environ["CL_GEOMETRY_OFFLINE"] = "1"  # no test asks a data set's official host
DATA = Path(os.environ.get("CL_GEOMETRY_DATA", "")).absolute()


def pytest_collection_modifyitems(items):
    """Start the fresh installs first, or one process would run them alone at the end."""
    items.sort(key=lambda item: item.path.name != "test_installation.py")


@pytest.fixture
def data_file():
    """Finds a file of real data, or skips the test. In CI a missing file is a failure."""

    def find(name):
        path = DATA / name
        if not path.is_file() and not os.environ.get("CL_GEOMETRY_REQUIRE_DATA"):
            pytest.skip(f"{name} is not in $CL_GEOMETRY_DATA")
        return path

    return find


@pytest.fixture
def mnist(data_file):
    """The data folder, if it has MNIST."""
    return data_file("mnist/train-images-idx3-ubyte.gz").parents[1]


@pytest.fixture
def cifar(data_file):
    """The data folder, if it has the two parts of CIFAR-100 and its names' embeddings."""
    data_file("cifar100_minilm.npy")
    return data_file("cifar-100/cifar-100-binary-part1.tar.gz").parents[1]


@pytest.fixture
def cranfield(data_file):
    """The data folder, if it has Cranfield with its embeddings, and MovieLens-100K beside it."""
    data_file("interactions/ml-100k.u.data.gz")
    return data_file("cranfield/minilm.npz").parents[1]


@pytest.fixture
def movielens(data_file):
    """The data folder, if it has MovieLens-100K."""
    return data_file("interactions/ml-100k.u.data.gz").parents[1]
