"""The folder that keeps a frozen model's features of one set of images, in parts."""

import contextlib
import hashlib
import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import filelock
import numpy as np
from numpy.typing import NDArray

from cl_geometry.base.budget import progress_bar
from cl_geometry.datasets.files import Folder, user_cache
from cl_geometry.io.atomic import atomic_write
from cl_geometry.io.numpy_files import read_npy, size_of
from cl_geometry.io.refusal import parsing, reading
from cl_geometry.training.frozen_model import FrozenModel, agree
from cl_geometry.training.headers import differences, version_of

FORMAT, VERSION = "cl_geometry.features", 2
_HEADER = "features.json"
_PART_IMAGES = 512  # A killed extraction loses at most this many. The format fixes it.
_CHECKED = slice(8)


@dataclass(frozen=True)
class FeatureCache:
    """A header that names the features' source, and a file for each part that is done."""

    folder: Path
    count: int
    settings: str | None = None
    """What `checked` found of the model's settings, which a header at version 1 does not hold."""

    @classmethod
    def at(cls, folder: Folder, source: dict[str, Any], count: int) -> Self:
        """Open the cache in a folder, which by default is the source's own in the user's cache."""
        name = hashlib.sha256(json.dumps(source).encode()).hexdigest()[:16]
        own = user_cache() / "features" / name
        return cls(own if folder is None else Path(folder).expanduser(), count)

    def missing(self) -> dict[Path, slice]:
        """List the parts to extract. A file with no header beside it is of unknown origin."""
        known = (self.folder / _HEADER).exists()
        return {path: rows for path, rows in self._parts().items() if not (known and path.exists())}

    def differences(self, source: dict[str, Any]) -> str:
        stored = self._header()
        return differences({"settings": self.settings} | stored, source) if stored else ""

    def require_same(self, source: dict[str, Any]) -> None:
        if changes := self.differences(source):
            raise ValueError(
                f"{self.folder} holds other features ({changes}); choose another cache, or "
                "delete that one"
            )

    def is_unchecked(self) -> bool:
        return self._header().get("version") == 1

    def checked(self, source: dict[str, Any], model: FrozenModel, images: NDArray[Any]) -> Self:
        """Bring a cache at version 1 up to date, if the model still gives the features it holds."""
        if not self.is_unchecked():
            return self
        done = [(path, rows) for path, rows in self._parts().items() if path.exists()]
        is_right = all(
            agree(_read(path, rows)[_CHECKED], model.features(images[rows][_CHECKED]))
            for path, rows in done[:1]
        )
        found = replace(self, settings=source["settings"] if is_right else "of other features")
        if not found.differences(source):
            with contextlib.suppress(OSError):  # A cache that is read-only is checked each time.
                self._write_header(source)
        return found

    def fill(
        self, source: dict[str, Any], model: FrozenModel, images: NDArray[Any], progress: bool
    ) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        # Another process that wants the same features waits here, and then finds them done.
        with filelock.FileLock(self.folder / ".lock"):
            self.require_same(source)
            if not self._header():
                if strays := [path for path in self._parts() if path.exists()]:
                    raise ValueError(
                        f"{strays[0]} has no {_HEADER} beside it; choose another cache"
                    )
                self._write_header(source)
            parts = self.missing().items()
            for path, rows in progress_bar(parts, "features", disable=not progress, delay=1):
                features = model.features(images[rows])
                with atomic_write(path) as file:
                    np.save(file, features, allow_pickle=False)

    def read(self) -> NDArray[np.float32]:
        blocks: list[NDArray[np.float32]] = []
        for path, rows in self._parts().items():
            blocks.append(_read(path, rows, blocks[0].shape[1] if blocks else None))
        return np.concatenate(blocks)

    def _parts(self) -> dict[Path, slice]:
        return {
            self.folder / f"{start:09}.npy": slice(start, min(start + _PART_IMAGES, self.count))
            for start in range(0, self.count, _PART_IMAGES)
        }

    def _header(self) -> dict[str, Any]:
        if not (path := self.folder / _HEADER).exists():
            return {}
        with reading(path, remedy=f"; delete {self.folder}"), parsing("header of features"):
            version_of(stored := json.loads(path.read_bytes()), FORMAT, VERSION)
        return dict(stored)

    def _write_header(self, source: dict[str, Any]) -> None:
        with atomic_write(self.folder / _HEADER) as file:
            file.write(json.dumps({"format": FORMAT, "version": VERSION} | source).encode())


def _read(path: Path, rows: slice, width: int | None = None) -> NDArray[np.float32]:
    with reading(path, remedy="; delete it to extract it again"), path.open("rb") as file:
        part, count = read_npy(file, size_of(file)), rows.stop - rows.start
        widths = (width,) if width else part.shape[-1:]
        if part.shape != (count, *widths) or part.dtype != np.float32:
            raise ValueError(f"it does not hold the float32 features of {count} images")
        return part
