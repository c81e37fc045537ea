"""The Cranfield collection: aeronautics abstracts, queries, and which abstracts answer which."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from cl_geometry.datasets.files import Folder, find, require
from cl_geometry.io.notes import logging_notes
from cl_geometry.io.tables.column import Column
from cl_geometry.io.tables.formats import open_table
from cl_geometry.io.tables.ids import id_texts, rows_of
from cl_geometry.io.tables.table import ReadOptions, name_matcher

_ORIGIN = "the University of Glasgow's test collections, converted to BEIR's layout,"


@dataclass(frozen=True, eq=False, repr=False)
class RetrievalSet:
    """Queries, documents, and the judgements between them."""

    queries: list[str]
    """The text of each of the m queries."""
    documents: list[str]
    """The text of each of the n documents."""
    relevance: Any
    """The scores as a SciPy CSR array of shape (m, n), which ``weights.two_tower`` takes."""
    embeddings: tuple[Any, Any] | None
    """Stored float32 embeddings of the queries and of the documents, if the folder has them."""

    def __repr__(self) -> str:
        queries, documents = self.relevance.shape
        return (
            f"{queries:,} queries, {documents:,} documents, {self.relevance.nnz:,} relevant pairs"
        )


def load_cranfield(data_dir: Folder = None) -> RetrievalSet:
    """Read Cleverdon's Cranfield collection, from a folder ``cranfield`` in BEIR's layout.

    Args:
        data_dir: The folder that holds it, in place of ``$CL_GEOMETRY_DATA`` and the cache.

    Returns:
        225 queries and 1,400 documents, with all-MiniLM-L6-v2's embeddings if they are stored.

    Examples:
        >>> load_cranfield()  # doctest: +SKIP
        225 queries, 1,400 documents, 1,612 relevant pairs
    """
    from scipy.sparse import csr_array

    def read(name: str, *columns: str) -> list[Column]:
        return _columns(require(data_dir, _ORIGIN, f"cranfield/{name}"), *columns)

    query_ids, queries = read("queries.jsonl", "_id", "text")
    document_ids, documents = read("corpus.jsonl", "_id", "text")
    asked, judged, scores = read("qrels.tsv", "query-id", "corpus-id", "score")
    places = (
        rows_of(id_texts(asked), query_ids, "the judged queries"),
        rows_of(id_texts(judged), document_ids, "the judged documents"),
    )
    relevance = csr_array(
        (np.maximum(scores.numbers(), 0.0), places), (len(queries), len(documents))
    )
    relevance.eliminate_zeros()
    embeddings = None
    if stored := find(data_dir, "cranfield/minilm.npz"):
        U, V = (
            own.numbers().astype(np.float32) for own in _columns(stored, "queries", "documents")
        )
        if (len(U), len(V)) != relevance.shape:
            raise ValueError(f"{stored} does not have a row for each query and each document")
        embeddings = U, V
    return RetrievalSet(id_texts(queries), id_texts(documents), relevance, embeddings)


def _columns(path: Path, *names: str) -> list[Column]:
    with logging_notes(open_table(path, ReadOptions(is_name=name_matcher(names)))) as table:
        return [table.read(table.find(name)) for name in names]
