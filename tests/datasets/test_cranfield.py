import json

import numpy as np
import pytest

import cl_geometry as clg
from cl_geometry.datasets import load_cranfield


def test_judgements_are_matched_by_id_and_a_zero_is_not_relevant(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"queries\.jsonl is missing"):
        load_cranfield(tmp_path)
    (folder := tmp_path / "cranfield").mkdir()
    for name, ids in (("queries", "21"), ("corpus", "357")):
        lines = (json.dumps({"_id": one, "text": f"text {one}"}) for one in ids)
        (folder / f"{name}.jsonl").write_text("\n".join(lines))
    (folder / "qrels.tsv").write_text("query-id\tcorpus-id\tscore\n1\t7\t1\n2\t3\t1\n2\t5\t0\n")
    data = load_cranfield(tmp_path)
    assert (data.queries, data.embeddings, data.relevance.nnz) == (["text 2", "text 1"], None, 2)
    np.testing.assert_array_equal(data.relevance.toarray(), [[1, 0, 0], [0, 0, 1]])
    np.savez(folder / "minilm.npz", queries=np.eye(2), documents=np.eye(2))
    with pytest.raises(ValueError, match="a row for each query"):
        load_cranfield(tmp_path)


def test_the_real_collection_has_its_checked_losses(cranfield):
    data = load_cranfield(cranfield)
    W = clg.weights.two_tower(data.relevance, "rows")
    assert repr(data) == "225 queries, 1,400 documents, 1,612 relevant pairs"
    assert clg.entropic_bound(W) == pytest.approx(1.725501, abs=1e-6)
    assert clg.weighted_infonce(data.embeddings, W, temperature=0.05) == pytest.approx(
        5.1562, abs=1e-4
    )
