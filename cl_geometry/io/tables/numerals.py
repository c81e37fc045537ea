"""Parse numbers as people write them."""

import re
from collections.abc import Iterable

import numpy as np

MARKS = (".", ",")
_OTHER = {".": ",", ",": "."}
_ASCII = str.maketrans("−－＋．，０１２３４５６７８９", "--+.,0123456789")
_GAPS = " \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}'’"
_GROUPED = re.compile(
    rf"[+-]?[1-9][0-9]{{0,2}}(?P<gap>[.,{_GAPS}])[0-9]{{3}}((?P=gap)[0-9]{{3}})*"
    r"((?!(?P=gap))[.,][0-9]+)?"
)
_DOUBTFUL = r"[+-]?[1-9][0-9]{{0,2}}[{0}][0-9]{{3}}$"
_DECIMAL = r"[+-]?([0-9]*|[0-9]{{1,3}}([{1}][0-9]{{3}})+)[{0}][0-9]+([eE][+-]?[0-9]+)?$"


def in_ascii(cell: str) -> str:
    """Replace full-width digits and signs, and the true minus, with their ASCII forms."""
    return cell if cell.isascii() else cell.translate(_ASCII)


def as_number(cell: str) -> float:
    """Parse a number, or give NaN. A lone point or comma is decimal; 1.234,5 is grouped."""
    if "_" in cell:  # float() would take 1_2 for 12
        return np.nan
    cell = in_ascii(cell)
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        grouped = _GROUPED.fullmatch(cell)
        return float(cell.replace(grouped["gap"], "").replace(",", ".")) if grouped else np.nan


def is_number(cell: str) -> bool:
    return bool(np.isfinite(as_number(cell)))


def doubtful(mark: str) -> re.Pattern[str]:
    """Make a pattern for the lines, such as 1,234, in which this mark could group thousands."""
    return re.compile(f"^{_DOUBTFUL.format(mark)}", re.MULTILINE)


def decimal_marks(cells: Iterable[str]) -> frozenset[str]:
    """Find the marks that some cell shows to be decimal, as 2,5 does and 1,234 does not."""
    text = "\n".join(cells)
    patterns = {m: f"(?m)^(?!{_DOUBTFUL.format(m)}){_DECIMAL.format(m, _OTHER[m])}" for m in MARKS}
    return frozenset(mark for mark in MARKS if mark in text and re.search(patterns[mark], text))
