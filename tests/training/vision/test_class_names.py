import os
import sys

import numpy as np
import pytest

from cl_geometry.datasets import load_cifar100
from cl_geometry.training.vision import class_name_embeddings

NAMES, TABLE = ["cat", "dog"], np.array([[3.0, 4], [0, 2]])


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")  # of the hub's client and the model's libraries
def test_the_default_model_gives_the_checked_embeddings(cifar):
    try:
        embeddings = class_name_embeddings(load_cifar100("test").class_names)
    except (OSError, ModuleNotFoundError) as error:
        if os.environ.get("CL_GEOMETRY_REQUIRE_DATA"):
            raise
        pytest.skip(str(error))
    assert embeddings == pytest.approx(np.load(cifar / "cifar100_minilm.npy"), abs=1e-5)


def test_arrays_and_files_give_unit_rows(tmp_path):
    np.save(tmp_path / "names.npy", TABLE)
    (tmp_path / "names.CSV").write_text("\ufeff3,4\r\n0,2\r\n", "utf-8")
    for source in TABLE, tmp_path / "names.npy", str(tmp_path / "names.CSV"):
        assert class_name_embeddings(NAMES, source) == pytest.approx(np.array([[0.6, 0.8], [0, 1]]))


def test_bad_sources_name_the_cause(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    np.save(tmp_path / "objects.npy", TABLE.astype(object))
    causes = {
        "is missing": tmp_path / "absent.npy",
        r"cannot read.*objects\.npy": tmp_path / "objects.npy",
        "1 rows, but there are 2": TABLE[:1],
        r'pip install "\.\[text\]"': "some/model",
    }
    for cause, source in causes.items():
        with pytest.raises((ValueError, OSError, ModuleNotFoundError), match=cause):
            class_name_embeddings(NAMES, source)
