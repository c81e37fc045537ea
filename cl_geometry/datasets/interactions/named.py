"""Load the public data sets, from their official archives or from copies of their tables."""

from dataclasses import replace
from typing import NamedTuple

from cl_geometry.datasets.files import Folder, Source, download, find, require
from cl_geometry.datasets.interactions.pairs import Events, Interactions
from cl_geometry.datasets.interactions.readers import EventReader
from cl_geometry.io.notes import logging_notes
from cl_geometry.io.tables.formats import open_cells

_GROUPLENS = "https://files.grouplens.org/datasets"
_LIGHTGCN = "https://github.com/gusye1234/LightGCN-PyTorch/tree/master/data"
_LASTFM_ZIP = "hetrec2011/hetrec2011-lastfm-2k.zip"
_SHA256 = {
    "ml-100k.zip": "50d2a982c66986937beb9ffb3aa76efe955bf3d5c6b761f4e3a7cd717c6a3229",
    "ml-1m.zip": "a6898adb50b9ca05aa231689da44c217cb524e7ebd39d264c56e2832f2c54e20",
    "hetrec2011-lastfm-2k.zip": "6738f48195667ff03caaab4d32ca9a3133d8cc026b7c3cdaf6ce1010e913c59c",
}
_READER = EventReader(layout="table")


class ArchivedDataset(NamedTuple):
    title: str
    archive: Source
    member: str
    copy: str
    """The member's name when it lies alone in the data folder, packed or not."""
    rows: int


def _grouplens(title: str, address: str, member: str, copy: str, rows: int) -> ArchivedDataset:
    name = address.rpartition("/")[2]
    archive = Source(f"interactions/{name}", (f"{_GROUPLENS}/{address}",), _SHA256[name])
    return ArchivedDataset(title, archive, member, f"interactions/{copy}", rows)


ARCHIVED = {
    "ml-100k": _grouplens(
        "MovieLens-100K", "movielens/ml-100k.zip", "ml-100k/u.data", "ml-100k.u.data", 100_000
    ),
    "ml-1m": _grouplens(
        "MovieLens-1M", "movielens/ml-1m.zip", "ml-1m/ratings.dat", "ml-1m.tsv", 1_000_209
    ),
    "lastfm": _grouplens(
        "Last.fm", _LASTFM_ZIP, "user_artists.dat", "lastfm-2k.user_artists.dat", 92_834
    ),
}
ADJACENCY_LISTS = {"gowalla": "Gowalla", "yelp2018": "Yelp2018"}
NAMES = (*ARCHIVED, *ADJACENCY_LISTS)


def load_named(name: str, data_dir: Folder) -> Interactions:
    if name in ADJACENCY_LISTS:
        train, test = (_adjacency_list(name, part, data_dir) for part in ("train", "test"))
        return train.merged(ADJACENCY_LISTS[name], test)
    known = ARCHIVED[name]
    path = find(data_dir, known.archive.path, f"{known.copy}.gz", known.copy)
    path = path or download(known.archive, data_dir)
    options = replace(_READER.options, member=known.member if path.suffix == ".zip" else None)
    with logging_notes(open_cells(path, options, known.archive.urls[0])) as cells:
        events = _READER.from_cells(cells)
        cells.notes.clear()  # nothing is a guess in a layout that is known
        if events.faults:
            raise ValueError(next(iter(events.faults.values())))
        if len(events.users) != known.rows:
            raise ValueError(f"it has {len(events.users):,} rows, not {known.rows:,}")
    return events.merged(known.title)


def _adjacency_list(name: str, part: str, data_dir: Folder) -> Events:
    copy, origin = f"interactions/{name}.{part}.txt", f"{_LIGHTGCN}/{name}"
    path = require(data_dir, origin, f"interactions/{name}/{part}.txt", f"{copy}.gz", copy)
    with logging_notes(open_cells(path, _READER.options, origin)) as cells:
        return EventReader(layout="adjacency").from_cells(cells)
