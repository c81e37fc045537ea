"""Find a data set's files, or download them."""

import hashlib
import io
import os
import sys
import time
from pathlib import Path
from typing import NamedTuple, TypeAlias

from cl_geometry.io.atomic import atomic_write

Folder: TypeAlias = str | os.PathLike[str] | None

_TIMEOUT_SECONDS = 30
_PAUSES_SECONDS = (0, 1, 4)  # one comes before each try
_FINAL_STATUSES = (401, 403, 404, 410)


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
    return [Path(chosen).expanduser(), user_cache()] if chosen else [user_cache()]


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
    folders = data_folders(data_dir)
    target = next((folder for folder in folders if _is_writable(folder)), folders[0]) / source.path
    try:
        if os.environ.get("CL_GEOMETRY_OFFLINE"):
            raise ConnectionError("CL_GEOMETRY_OFFLINE is set")
        if not _is_writable(target.parent):
            raise PermissionError(f"{target.parent} cannot be written")
        content = _fetched(source)
    except OSError as error:
        raise FileNotFoundError(
            f"{folders[0] / source.path} is missing, and was not downloaded: {error}. "
            f"Get it from {source.urls[0]} and put it there"
        ) from error
    target.parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(target) as file:  # pooch's own files can be read by their owner alone
        file.write(content)
    return target


def _fetched(source: Source) -> bytes:
    """Try each address in turn, and after a pause those whose failure may pass."""
    import pooch

    causes, urls = {}, list(source.urls)
    for pause in _PAUSES_SECONDS:
        time.sleep(pause if urls else 0)
        for url in list(urls):
            bar, content = sys.stderr.isatty(), io.BytesIO()
            try:
                pooch.HTTPDownloader(progressbar=bar, timeout=_TIMEOUT_SECONDS)(url, content, None)
            except (OSError, ValueError) as error:  # a malformed redirect or proxy is the latter
                causes[url] = f"{url} failed with {error}"
                if getattr(getattr(error, "response", None), "status_code", 0) in _FINAL_STATUSES:
                    urls.remove(url)
                continue
            if hashlib.sha256(content.getbuffer()).hexdigest() == source.sha256:
                return content.getvalue()
            causes[url] = f"{url} sent a file with the wrong checksum"
    raise ConnectionError("; ".join(causes.values()))


def user_cache() -> Path:
    import pooch

    return Path(pooch.os_cache("cl_geometry"))


def _is_writable(folder: Path) -> bool:
    nearest = next(filter(Path.exists, (folder.absolute(), *folder.absolute().parents)))
    return nearest.is_dir() and os.access(nearest, os.W_OK)
