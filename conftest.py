import numpy as np
import pytest

import cl_geometry as clg


@pytest.fixture(autouse=True)
def _names_that_every_example_assumes(doctest_namespace):
    doctest_namespace.update(np=np, clg=clg)
