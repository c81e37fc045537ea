"""Formats that are not read. The refusal names each, and says what to do with such a file."""

import re

from cl_geometry.io.refusal import Refusal

_ARRAY, _TABLE = "save the array with numpy.save", "save the table as CSV or Parquet"
_UNPACK = "unpack it first"
_FORMATS = {
    rb"\x80[\x02-\x05]": (
        "a pickle, which could run code and is never loaded",
        f"{_ARRAY}, or with torch.save in its default format",
    ),
    rb"\xd0\xcf\x11\xe0": (
        "an .xls or password-protected workbook",
        "save it as plain .xlsx or CSV",
    ),
    rb"PK\x03\x04.{26}mimetypeapplication/vnd.oasis": ("an OpenDocument file", "save it as .xlsx"),
    rb"MATLAB [57]\.. MAT": ("a MATLAB file", _ARRAY),
    rb"\x89HDF\r\n": ("an HDF5 file (.h5, .h5ad)", f"read it with h5py, and {_ARRAY}"),
    rb"CDF[\x01\x02\x05]": ("a NetCDF file", _ARRAY),
    rb"GGUF.\x00": ("a GGUF model", _ARRAY),
    rb"I[xw]F.{4}\x00": ("a FAISS index", _ARRAY),
    rb".[\x00-\x3f]\x00\x00(?![^\x00]\x00\x00\x00)(?<!\x00{4})": (
        "in the layout of .fvecs or .bvecs, where each vector follows its length",
        f"drop those lengths, and {_ARRAY}",
    ),
    rb"SQLite format 3\x00": ("an SQLite database", _TABLE),
    rb".{8}DUCK.\x00": ("a DuckDB database", _TABLE),
    rb"(RD[XA][23]\n)?X\n\x00": ("an R data file", _TABLE),
    rb"\$FL[23]@": ("an SPSS file", _TABLE),
    rb"<stata_dta>": ("a Stata file", _TABLE),
    rb"Obj\x01": ("an Avro file", _TABLE),
    rb"ORC[\x00-\x08\x11]": ("an ORC file", _TABLE),
    rb"FEA1\x00": ("a file of Feather's version 1", _TABLE),
    rb"BZh.1AY&SY": ("compressed with bzip2", _UNPACK),
    rb"\xfd7zXZ": ("compressed with xz", _UNPACK),
    rb"\x28\xb5\x2f\xfd": ("compressed with Zstandard", _UNPACK),
    rb"7z\xbc\xaf|Rar!\x1a|.{257}ustar *\x00": ("a tar, 7z or RAR archive", _UNPACK),
    rb"\x93NUMPY|PAR1\x15|PK\x03\x04": ("a binary file inside gzip", _UNPACK),
    rb"\x89PNG|\xff\xd8\xff|%PDF-": ("a picture or a PDF, not text", _TABLE),
    rb"version https://git-lfs": ("a Git LFS pointer", "fetch the file itself with git lfs pull"),
    rb"(?i)\s*<(!doctype html|html[ >])": ("a web page", "download the file itself"),
    rb'\s*(\[\s*\{\s*"|\{\s*\n\s*")': (
        "one JSON document",
        "write an object to a line, as JSON Lines",
    ),
}


def refuse_other_format(start: bytes) -> None:
    """Raise if the first bytes of a file are those of a format that is known, and not read."""
    for pattern, (name, remedy) in _FORMATS.items():
        if re.match(pattern, start, re.DOTALL):
            raise Refusal(f"it is {name}; {remedy}")
