"""Find a data set's files, or download them."""

import os
import sys
from pathlib import Path
from typing import NamedTuple, TypeAlias

Folder: TypeAlias = str | os.PathLike[str] | None

_TIMEOUT_SECONDS = 30


class Source(NamedTuple):
    """An official file: its place under the data folder, its addresses and its SHA-256."""

    path: str
    urls: tuple[str, ...]
    sha256: str


def data_folders(data_dir: Folder) -> list[Path]:
    """List the folder that was asked for, or else ``$CL_GEOMETRY_DATA`` and the user's cache."""
    if data_dir is not None:
        return [Path(data_dir).expanduser()]
    chosen = os.environ.get("CL_GEOMETRY_DATA")
    return [Path(chosen).expanduser(), _cache()] if chosen else [_cache()]


def find(data_dir: Folder, *paths: str) -> Path | None:
    """Return the first of these paths that exists in a data folder, or None."""
    candidates = (folder / path for folder in data_folders(data_dir) for path in paths)
    return next((path for path in candidates if path.is_file()), None)


def require(data_dir: Folder, origin: str, *paths: str) -> Path:
    """Return the first of these paths that exists, or tell the user where to fetch the file."""
    if found := find(data_dir, *paths):
        return found
    raise FileNotFoundError(
        f"{data_folders(data_dir)[0] / paths[0]} is missing. Get it from {origin} and put it "
        "there: it is not downloaded, as we have no checksum for it"
    )


def download(source: Source, data_dir: Folder) -> Path:
    """Download to the first writable data folder. The file appears only if its hash is right."""
    import pooch

    folders = data_folders(data_dir)
    target = next((folder for folder in folders if _is_writable(folder)), folders[0]) / source.path
    causes = []
    if os.environ.get("CL_GEOMETRY_OFFLINE"):
        causes.append("CL_GEOMETRY_OFFLINE is set")
    for url in () if causes else source.urls:
        fetch = pooch.HTTPDownloader(progressbar=sys.stderr.isatty(), timeout=_TIMEOUT_SECONDS)
        try:
            pooch.retrieve(url, f"sha256:{source.sha256}", target.name, target.parent, None, fetch)
        except ValueError:
            causes.append(f"{url} sent a file with the wrong checksum")
        except OSError as error:
            causes.append(f"{url} failed with {error}")
        else:
            return target
    raise FileNotFoundError(
        f"{folders[0] / source.path} is missing, and was not downloaded: {'; '.join(causes)}. "
        f"Get it from {source.urls[0]} and put it there"
    )


def _cache() -> Path:
    import pooch

    return Path(pooch.os_cache("cl_geometry"))


def _is_writable(folder: Path) -> bool:
    nearest = next(filter(Path.exists, (folder.absolute(), *folder.absolute().parents)))
    return nearest.is_dir() and os.access(nearest, os.W_OK)
