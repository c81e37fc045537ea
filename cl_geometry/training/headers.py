"""The JSON header of a stored run, checkpoint or cache: its format, version and settings."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cl_geometry.io.refusal import Refusal

RUN_VERSION = 2
"""The version of a run's result and of its checkpoint, which store the same settings."""


def version_of(header: Any, name: str, newest: int) -> int:
    """Return the header's version, unless it is of another format or of a later release."""
    if not isinstance(header, dict) or header.get("format") != name:
        raise Refusal(f"it is not in the format {name}")
    if (found := header.get("version")) not in range(1, newest + 1):
        raise Refusal(
            f"it has format version {found}, and this release reads up to {newest}; "
            "upgrade cl_geometry"
        )
    return int(header["version"])


def run_settings(header: Any, name: str) -> dict[str, Any]:
    """Return the settings of a result or a checkpoint, as the newest version stores them."""
    version, settings = version_of(header, name, RUN_VERSION), dict(header["settings"])
    # Version 1 left out some settings where they were off, and did not know the starting weights.
    if version == 1 and "encoder" in settings:
        unset = dict.fromkeys(("features", "sampler", "starting_weights"))
        return unset | {"mixed_precision": False} | settings
    if version == 1 and "patience" in settings:
        return {"constant_rate": False} | settings
    return settings


def require_same(path: Path, stored: Mapping[str, Any], asked: Mapping[str, Any]) -> None:
    if changes := differences(stored, dict.fromkeys({**asked, **stored}) | dict(asked)):
        raise ValueError(
            f"{path} is of a run with other settings ({changes}); give those settings to resume "
            "it, or choose another out"
        )


def differences(stored: Mapping[str, Any], asked: Mapping[str, Any]) -> str:
    """Describe the settings that are asked for and are not those stored, if there are any."""
    changed = (name for name, value in asked.items() if stored.get(name) != value)
    return ", ".join(f"{name} {stored.get(name)!r}, not {asked[name]!r}" for name in changed)
