"""Choose the columns of a file of two towers, and say what was assumed and what was left."""

from dataclasses import replace

from cl_geometry.base.wording import listed, quoted
from cl_geometry.cli.inputs.retrieval.layouts import (
    DOCUMENT,
    NEGATIVE,
    QUERY,
    SCORE,
    Roles,
    holds_numbers,
    refuse_ids_as_scores,
    role_of,
    roles_by_name,
    roles_by_place,
)
from cl_geometry.io.tables.ids import is_id_like
from cl_geometry.io.tables.table import Table, plain, title


def roles_in(
    table: Table, asked: list[int], layout: str | None, further: str, or_else: str = ""
) -> Roles:
    """Find the roles of the ``asked`` columns, or else of all. Note what was assumed or left.

    A column of numbers that is asked for after the document has the role ``further``, unless its
    name says otherwise.
    """
    numeric = (holds_numbers(table, place) for place in range(table.width))
    if table.header_is_guessed and table.names and not any(numeric):  # A number shows a name above.
        raise ValueError(
            f"its first row, which starts with {quoted(table.names[0])}, could be a header or a "
            "pair; pass --header or --no-header"
        )
    if asked:
        roles = _as_asked(table, asked, NEGATIVE if layout == "ms-marco-triples" else further)
        for score in roles.scores if table.names is None and layout is None else ():
            refuse_ids_as_scores(table, roles.document, score)
    else:
        roles = (
            roles_by_place(table, layout)
            if table.names is None
            else roles_by_name(table, layout, or_else)
        )
        further_kinds = ["negatives"] * bool(roles.negatives) + [SCORE] * len(roles.scores)
        kinds = [QUERY, DOCUMENT, *further_kinds]
        known = f", which is the layout {roles.layout}" * (roles.layout not in (None, "scores"))
        taken = listed([title(table.names, place) for place in roles.places])
        table.notes.append(f"took {taken} as {', '.join(kinds)}{known}; --label chooses others")
    note_unread(table, roles.places, only_likely=bool(asked))
    return roles


def roles_of_list(table: Table) -> Roles:
    """Find the pairs of a further file, to which no option of the command applies."""
    try:
        roles = roles_in(replace(table, notes=[]), [], None, NEGATIVE)._replace(scores=[])
    except ValueError as error:
        raise ValueError(
            "its columns are not clear; give it a header such as query,document,score or "
            f"query,positive,negative: {table.contents}"
        ) from error
    query, *documents = (title(table.names, place) for place in roles.places)
    table.notes.append(f"paired {quoted(query)} with {listed(documents)}")
    return roles


def note_unread(table: Table, read: list[int], only_likely: bool = True) -> None:
    """Name the columns that were not read, or only those that may hold negatives or scores."""

    def is_named(place: int) -> bool:
        if table.names is None:  # A layout accounts for every column.
            return only_likely
        name = table.names[place]
        is_likely = role_of(name) in (NEGATIVE, SCORE) or "neg" in name.casefold()
        return is_likely or not (only_likely or is_id_like(name))

    if unread := [
        title(table.names, k) for k in range(table.width) if k not in read and is_named(k)
    ]:
        table.notes.append(
            f"did not read {listed(unread)}; to use negatives or scores, name their columns in "
            "--label after the query and the document"
        )


def _as_asked(table: Table, places: list[int], further: str) -> Roles:
    def role(place: int) -> str:
        name = table.names[place] if table.names else ""
        if (by_name := role_of(name)) in (NEGATIVE, SCORE):
            return str(by_name)
        if plain(name).endswith("scores"):  # BGE keeps a teacher's in pos_scores and neg_scores.
            return SCORE
        return further if holds_numbers(table, place) else NEGATIVE

    return Roles.of({places[0]: QUERY, places[1]: DOCUMENT} | {k: role(k) for k in places[2:]})
