"""Find and read the YAML files of the config groups: the user's folder first, then ours."""

import copy
import os
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from simstudy.config.parsing import read_config
from simstudy.errors import InputError, unknown

BUILT_IN = Path(__file__).resolve().parents[1] / "configs"


@dataclass(frozen=True)
class Catalog:
    folder: Path | None = None

    @classmethod
    def at(cls, folder: str | os.PathLike[str] | None = None) -> "Catalog":
        """The catalog with a user's `folder`; by default ./configs, where that exists."""
        path = Path("configs" if folder is None else folder).expanduser().resolve()
        if folder is not None and not path.is_dir():
            raise InputError(f"the config folder {folder} does not exist")
        return cls(path if path.is_dir() and path != BUILT_IN else None)

    def files(self, group: str) -> dict[str, Path]:
        found = dict(_built_in(group))
        if self.folder:
            for pattern in ("*.yml", "*.yaml"):
                found |= {path.stem: path for path in sorted((self.folder / group).glob(pattern))}
        return found

    def load(self, group: str, name: Any, where: str = "") -> dict[str, Any]:
        """A config as plain data, with its Hydra `defaults` list composed."""
        files = self.files(group)
        if not isinstance(name, str) or name not in files:
            raise unknown(group, name, files, where)
        config = read_config(files[name])
        if "defaults" not in config:
            return copy.deepcopy(config)
        from simstudy.config.composition import composed

        return composed([*filter(None, [self.folder]), BUILT_IN], group, name, files[name])


@lru_cache
def _built_in(group: str) -> dict[str, Path]:
    return {path.stem: path for path in sorted((BUILT_IN / group).glob("*.yaml"))}
