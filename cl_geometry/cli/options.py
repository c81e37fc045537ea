"""Commands list their options in tables. One that is not given keeps its default in Python."""

import argparse
from typing import Any, TypeAlias

from cl_geometry.io.tables.table import Condition

Options: TypeAlias = dict[str, tuple[Any, str]]
"""Each option's name maps to how it is parsed, and to its help.

How it is parsed is a type, ``bool`` for a switch, or the keywords of ``add_argument``.
"""

FLAG = {"action": "store_true"}
REPEATED = {"action": "append"}


def add_command(commands: Any, name: str, purpose: str, options: Options) -> Any:
    """A name in capitals is positional, and ``a|b`` is an option with two names."""
    parser = commands.add_parser(
        name, help=purpose, description=purpose, argument_default=argparse.SUPPRESS
    )
    for option, (kind, text) in options.items():
        switch = {"action": argparse.BooleanOptionalAction}  # --name and --no-name
        how = kind if isinstance(kind, dict) else switch if kind is bool else {"type": kind}
        if option.isupper():
            parser.add_argument(option.lower(), metavar=option, help=text, **how)
        else:
            parser.add_argument(*(f"--{own}" for own in option.split("|")), help=text, **how)
    return parser


def comma_separated(kind: type, name: str, always_a_list: bool = False) -> Any:
    """Make a parser of one value, or of several with commas between."""

    def parse(text: str) -> Any:
        values = [kind(part) for part in text.split(",")]
        return values if always_a_list or len(values) > 1 else values[0]

    parse.__name__ = name  # argparse names the type in its message
    return parse


def _condition(text: str) -> Condition:
    try:
        return Condition(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(error) from None


METRIC: Options = {"metric": (str, "The similarity of two points: cosine (default) or euclidean.")}
OVERWRITE: Options = {
    "overwrite": (FLAG, "Let an output replace a file that is of another kind than its own."),
}
TABLE: Options = {
    "sheet": (str, "The workbook's sheet to read (default: the first that has the columns)."),
    "decimal": (
        {"choices": [".", ","], "metavar": "MARK"},
        "The file's decimal mark, . or , which settles numbers such as 1,234 that could be either.",
    ),
    "encoding": (
        str,
        "The encoding of any text that is not Unicode, such as cp1251 (default cp1252).",
    ),
    "header": (bool, "Take the first row as a header, or as data (default: whichever it seems)."),
    "where": (
        REPEATED | {"type": _condition, "metavar": "CONDITION"},
        "Keep only the rows that meet a condition such as split=train, fold=1,2 or site!=Oslo.",
    ),
}
