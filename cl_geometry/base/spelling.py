"""Let results print where the output has no τ, as on Windows when it goes to a file or a pipe."""

import codecs
import io
import re
import sys
import unicodedata
from typing import Any

_SPELL_OUT = "cl_geometry.spell_out"
_SIGNS = {
    **{"≤": "<=", "≥": ">=", "≠": "!=", "≈": "~", "±": "+/-", "×": "x", "·": "*", "−": "-"},
    **{"√": "sqrt", "∞": "inf", "½": "1/2", "‖": "|", "′": "'", "→": "->", "←": "<-"},
    **{"…": "...", "–": "-", "—": "-", "’": "'", "λ": "lambda", "\N{COMBINING TILDE}": "~"},
}
_RAISED_OR_ANY = re.compile(r"(?s)([⁻⁰¹²³⁴-⁹ᵀ]+)|.")


def _spelled(found: re.Match[str]) -> str:
    """Spell a symbol in ASCII. A letter of a user's label keeps its code, so no two merge."""
    if found[1]:
        return "^" + unicodedata.normalize("NFKC", found[1]).replace("−", "-")
    name = unicodedata.name(sign := found[0], "")
    if greek := re.fullmatch(r"GREEK (SMALL|CAPITAL) LETTER (\w+)", name):
        return _SIGNS.get(sign, greek[2].lower() if greek[1] == "SMALL" else greek[2].title())
    plain = f"_{unicodedata.normalize('NFKC', sign)}" if "SUBSCRIPT" in name else sign
    return _SIGNS.get(sign) or plain.encode("ascii", "backslashreplace").decode()


def _spell_out(error: Any) -> tuple[str, int]:
    return _RAISED_OR_ANY.sub(_spelled, error.object[error.start : error.end]), error.end


codecs.register_error(_SPELL_OUT, _spell_out)


def spell_out_on(*streams: object) -> None:
    """Make these streams spell out what they cannot encode. Only a program may do so to its own."""
    for stream in streams:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors=_SPELL_OUT)


def printable(text: str) -> str:
    """Spell out what stdout cannot encode, as a library must leave its caller's streams alone."""
    encoding = getattr(sys.stdout, "encoding", None)
    if text.isascii() or not encoding or getattr(sys.stdout, "errors", None) == _SPELL_OUT:
        return text
    return text.encode(encoding, _SPELL_OUT).decode(encoding)
