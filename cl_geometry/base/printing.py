"""Let results print where the output has no τ, as on Windows when it goes to a file or a pipe."""

import codecs
import functools
import io
import re
import sys
import unicodedata
from collections.abc import Callable
from typing import Any

_SPELL_OUT = "cl_geometry.spell_out"
_PRINTABLE: set[type] = set()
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


def make_results_printable() -> None:
    """Make the text of each class that this package has loaded fit the encoding of stdout.

    A library must leave its caller's streams as they are, so the text gives way instead. Each
    public package that has results calls this last, and so a new result needs no code of its own.
    """
    for name, module in list(sys.modules.items()):
        for kind in vars(module).values() if name.startswith("cl_geometry.") else ():
            if isinstance(kind, type) and kind.__module__ == name and kind not in _PRINTABLE:
                _PRINTABLE.add(kind)
                for method in vars(kind).keys() & {"__repr__", "__str__"}:
                    setattr(kind, method, _printable(getattr(kind, method)))


def _printable(describe: Callable[[Any], str]) -> Callable[[Any], str]:
    @functools.wraps(describe)
    def described(result: Any) -> str:
        text, encoding = describe(result), getattr(sys.stdout, "encoding", None)
        if text.isascii() or not encoding or getattr(sys.stdout, "errors", None) == _SPELL_OUT:
            return text
        return text.encode(encoding, _SPELL_OUT).decode(encoding)

    return described
