"""Compose a config's `defaults` list with Hydra, reading every included file as we read any."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from hydra import compose, initialize
from hydra._internal.core_plugins.file_config_source import FileConfigSource
from hydra.core.global_hydra import GlobalHydra
from hydra.core.plugins import Plugins
from hydra.errors import HydraException
from hydra.plugins.config_source import ConfigResult
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from simstudy.config.parsing import read_config
from simstudy.errors import InputError, one_line
from simstudy.limits import MAX_CONFIG_INCLUDES, MAX_CONFIG_VALUES

#: Stands in for `${` while Hydra merges, which would otherwise evaluate what it overrides.
_INERT = "\ue000{"


class _CheckedSource(FileConfigSource):
    def __init__(self, provider: str, path: str) -> None:
        super().__init__(provider, unquote(path))

    @staticmethod
    def scheme() -> str:
        return "simstudy"

    def load_config(self, config_path: str) -> ConfigResult:
        path = Path(self.path, self._normalize_file_name(config_path))
        config = OmegaConf.create(_replaced(read_config(path), "${", _INERT))
        header = self._get_header_dict(path.read_bytes()[:512].decode(errors="ignore"))
        return ConfigResult(self.provider, self.full_path(), config, header)


def composed(folders: list[Path], group: str, name: str, path: Path) -> dict[str, Any]:
    """The config at `path` with all that it includes from `folders`, of which the first wins."""
    _check_includes(folders, f"{group}/{name}", path)
    Plugins.instance().register(_CheckedSource)
    sources = ",".join(f"'simstudy://{quote(str(folder))}'" for folder in folders)
    # Our caller may be a Hydra application itself, and Hydra allows only one at a time.
    running, GlobalHydra.instance().hydra = GlobalHydra.instance().hydra, None
    try:
        with initialize(None, "simstudy", version_base="1.3"):
            config = compose(None, [f"hydra.searchpath=[{sources}]", f"+{group}={name}"])
        return _replaced(OmegaConf.to_container(config[group], resolve=False), _INERT, "${")
    except RecursionError:
        raise InputError(f"{path} includes itself through its defaults; rename it") from None
    except (HydraException, ValueError, OmegaConfBaseException) as error:
        reason = str(error).split("\nConfig search path")[0].replace(_INERT, "${")
        raise InputError(f"cannot compose {path}: {one_line(reason)}") from None
    finally:
        GlobalHydra.instance().hydra = running


def _check_includes(folders: list[Path], start: str, path: Path) -> None:
    """Count a file each time that it is included, as Hydra would, but stop at the limits."""
    pending: list[tuple[str, tuple[Path, ...]]] = [(start, ())]
    files = values = 0
    while pending:
        name, parents = pending.pop()
        found = (folder / f"{name.lstrip('/').removesuffix('.yaml')}.yaml" for folder in folders)
        if (file := next(filter(Path.is_file, found), None)) is None:
            continue  # Hydra explains it
        if file in parents:
            raise InputError(f"{file} includes itself through its defaults; rename it")
        config = read_config(file)
        files, values = files + 1, values + _count(config)
        if files > MAX_CONFIG_INCLUDES or values > MAX_CONFIG_VALUES:
            raise InputError(
                f"{path} is, with its defaults, over the limit of {MAX_CONFIG_INCLUDES:,} files "
                f"or {MAX_CONFIG_VALUES:,} values"
            )
        for included in _included(config.get("defaults")):
            place = included if included.startswith("/") else f"{Path(name).parent}/{included}"
            pending.append((place, (*parents, file)))


def _included(defaults: Any) -> Iterator[str]:
    """Each item is `name@package` or `group@package: options`, after any keyword."""
    for item in defaults if isinstance(defaults, list) else ():
        if isinstance(item, dict):
            for key, options in item.items():
                group = str(key).partition("@")[0].rpartition(" ")[2]
                for option in options if isinstance(options, list) else [options]:
                    yield f"{group}/{option}"
        else:
            yield str(item).partition("@")[0]


def _count(node: Any) -> int:
    if isinstance(node, dict):
        return 1 + len(node) + sum(map(_count, node.values()))
    return 1 + sum(map(_count, node)) if isinstance(node, list) else 1


def _replaced(node: Any, old: str, new: str) -> Any:
    if isinstance(node, dict):
        return {key: _replaced(value, old, new) for key, value in node.items()}
    if isinstance(node, list):
        return [_replaced(item, old, new) for item in node]
    return node.replace(old, new) if isinstance(node, str) else node
