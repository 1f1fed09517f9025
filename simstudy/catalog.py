"""Find and read the YAML files of the config groups: the user's folder first, then ours."""

import copy
import os
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import yaml
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from simstudy.errors import InputError, one_line, unknown
from simstudy.limits import MAX_CONFIG_BYTES, MAX_CONFIG_VALUES

BUILT_IN = Path(__file__).resolve().parent / "configs"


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
        path = files[name]
        content = b""
        try:
            with path.open("rb") as file:
                content = file.read(MAX_CONFIG_BYTES + 1)
            config = _parse(content)
        except (OSError, ValueError, yaml.YAMLError, OmegaConfBaseException) as error:
            raise InputError(f"cannot read {path}: {_explain(error, content)}") from None
        return self._compose(group, name, path) if "defaults" in config else copy.deepcopy(config)

    def _compose(self, group: str, name: str, path: Path) -> dict[str, Any]:
        from hydra import compose, initialize_config_dir
        from hydra.core.global_hydra import GlobalHydra
        from hydra.errors import HydraException

        # Our caller may be a Hydra application itself, and Hydra allows only one at a time.
        running, GlobalHydra.instance().hydra = GlobalHydra.instance().hydra, None
        try:
            with initialize_config_dir(str(self.folder or BUILT_IN), version_base="1.3"):
                config = compose(
                    None, ["hydra.searchpath=[pkg://simstudy.configs]", f"+{group}={name}"]
                )
            return _plain(config[group])
        except RecursionError:
            raise InputError(f"{path} includes itself through its defaults; rename it") from None
        except (HydraException, ValueError, yaml.YAMLError, OmegaConfBaseException) as error:
            reason = str(error).split("\nConfig search path")[0]
            raise InputError(f"cannot compose {path}: {one_line(reason)}") from None
        finally:
            GlobalHydra.instance().hydra = running


@lru_cache
def _built_in(group: str) -> dict[str, Path]:
    return {path.stem: path for path in sorted((BUILT_IN / group).glob("*.yaml"))}


@lru_cache(maxsize=256)
def _parse(content: bytes) -> dict[str, Any]:
    if len(content) > MAX_CONFIG_BYTES:
        raise ValueError(f"it is over the limit of {MAX_CONFIG_BYTES:,} bytes")
    try:
        root = yaml.compose(content, yaml.SafeLoader)
        if not isinstance(root, yaml.MappingNode):
            raise ValueError("it must hold `key: value` lines")
        _check_size(root)
        return _plain(OmegaConf.create(yaml.serialize(root)))
    except RecursionError:
        raise ValueError("it nests too deeply") from None


def _check_size(root: yaml.Node) -> None:
    """Count values as aliases would expand them, before anything expands them."""
    pending, seen = [root], 0
    while pending:
        node = pending.pop()
        seen += 1
        if seen > MAX_CONFIG_VALUES:
            raise ValueError(f"it is over the limit of {MAX_CONFIG_VALUES:,} values")
        if isinstance(node, yaml.MappingNode):
            keys = set()
            for key, value in node.value:
                if isinstance(key, yaml.ScalarNode) and key.value in keys:
                    raise ValueError(
                        f"line {key.start_mark.line + 1} repeats the key {key.value!r}"
                    )
                keys.add(key.value if isinstance(key, yaml.ScalarNode) else None)
                pending += [key, value]
        elif isinstance(node, yaml.SequenceNode):
            pending += node.value


def _plain(config: Any) -> Any:
    # Interpolations stay as written: a label is text, and a formula names settings directly.
    return OmegaConf.to_container(config, resolve=False)


def _explain(error: Exception, content: bytes) -> str:
    if isinstance(error, yaml.reader.ReaderError):
        return f"byte {error.position} is not UTF-8 text; save the file as UTF-8"
    if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
        hint = "; indent with spaces, not tabs" if "'\\t'" in str(error.problem) else ""
        if (at := content.find("\N{NO-BREAK SPACE}".encode())) >= 0:
            line = content.count(b"\n", 0, at) + 1
            hint += f"; line {line} has a no-break space, which YAML does not take for a space"
        return f"line {error.problem_mark.line + 1}: {error.problem}{hint}"
    return one_line(error)
