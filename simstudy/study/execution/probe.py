"""Learn the columns of a user's scenario function without calling it in the user's process.

A folder that holds the scenario has them. Otherwise another process draws the cohorts, so that a
crash in compiled code ends in a message.
"""

import pickle
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from glob import escape
from pathlib import Path
from typing import Any

from simstudy.config.catalog import Catalog
from simstudy.errors import InputError
from simstudy.study.execution.parcel import pack_code
from simstudy.study.execution.supervisor import environment
from simstudy.study.planning.options import Options
from simstudy.study.planning.plan import Probed
from simstudy.study.storage.manifest import estimand_of, read_manifest


def probe(wanted: list[Probed], study: str | None, options: Options, catalog: Catalog) -> None:
    """Tell each template what its function gives. One that is at fault is left to say so itself."""
    test_n, left = options.test_n, []
    known = {
        (record["law"], estimand_of(record)): record
        for record in _records(_folders(study or wanted[0].template.name, options), test_n)
    }
    for item in wanted:
        process = item.template.process
        record = known.get((process.fingerprint(item.settings), item.estimand), {})
        if not process.recall(item.settings, item.estimand, record, test_n):
            left.append(item)
    for item, record in zip(left, _drawn(left, test_n, catalog) if left else (), strict=False):
        item.template.process.recall(item.settings, item.estimand, record, test_n)


def _folders(name: str, options: Options) -> Iterable[Path]:
    if options.out:
        return [Path(options.out).expanduser()]
    return Path("runs").glob(f"{escape(name.strip('<>'))}*")


def _records(folders: Iterable[Path], test_n: int | None) -> Iterator[dict[str, Any]]:
    for folder in folders:
        with suppress(InputError):  # not a run's, or reported when it is opened
            if (manifest := read_manifest(folder)).get("test_n") == test_n:
                yield from manifest["scenarios"].values()


def _drawn(items: list[Probed], test_n: int | None, catalog: Catalog) -> list[dict[str, Any]]:
    """The record of each, up to the first that raises."""
    names = " or ".join(dict.fromkeys(item.template.name for item in items))
    codes = {code.fingerprint: code for item in items if (code := item.template.process.code)}
    packed = pack_code(names, (items, test_n), list(codes.values()), catalog)
    with tempfile.TemporaryDirectory() as folder:
        answer = Path(folder, "records")
        command = [sys.executable, "-P", "-m", __name__, str(answer)]
        status = subprocess.run(command, input=packed, stdout=2, env=environment()).returncode
        if not answer.exists():
            raise InputError(
                f"the scenario's function {names} ended its process (exit code {status}) when it "
                "was tried; nothing has been written"
            )
        return pickle.loads(answer.read_bytes())


def main() -> None:
    records = []
    with suppress(Exception):  # the planner meets it again, and then with its traceback
        items, test_n = pickle.load(sys.stdin.buffer).opened
        for template, settings, estimand in items:
            scenario = template.build(estimand, **settings)
            scenario.check_sizes(1, test_n)
            records.append(scenario.record({}, None, 1))
    Path(sys.argv[1]).write_bytes(pickle.dumps(records))


if __name__ == "__main__":
    main()
