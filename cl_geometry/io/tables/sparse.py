"""Read the matrix that ``scipy.sparse.save_npz`` wrote."""

from typing import Any

from cl_geometry.base import limits
from cl_geometry.io.numpy_files import NpzArchive
from cl_geometry.io.refusal import Refusal, parsing


def read_sparse(archive: NpzArchive) -> Any:
    """Unlike ``load_npz``, it checks the size first, and then that every index is in range."""
    from scipy import sparse

    with parsing("sparse matrix"):
        layout, shape = archive["format"].astype(str).item(), tuple(archive["shape"].tolist())
        if max(shape) > limits.SPARSE_SAMPLES:
            raise Refusal(f"it has shape {shape}, past the limit of {limits.SPARSE_SAMPLES:,} rows")
        if layout == "coo":
            places = archive["coords"] if "coords" in archive else (archive["row"], archive["col"])
            return sparse.coo_array((archive["data"], tuple(places)), shape=shape)
        if layout == "dia":
            return sparse.dia_array((archive["data"], archive["offsets"]), shape=shape)
        kind = {"csr": sparse.csr_array, "csc": sparse.csc_array, "bsr": sparse.bsr_array}[layout]
        matrix = kind((archive["data"], archive["indices"], archive["indptr"]), shape=shape)
        matrix.check_format(full_check=True)
        return matrix
