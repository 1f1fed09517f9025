"""`simstudy status`: how far a run has got, and why fits failed."""

import re
import shlex
from collections import Counter
from pathlib import Path

from simstudy.errors import counted
from simstudy.render.terminal import aligned
from simstudy.study.command import spelt
from simstudy.study.storage import paths
from simstudy.study.storage.recovery import overview
from simstudy.study.storage.store import system_errors

_MOST_CAUSES = 20
#: (series, status, message, how many, the first replication)
Failure = tuple[int, str, str, int, int]


def status_lines(folder: Path) -> list[str]:
    with system_errors(folder, "read"), overview(folder) as held:
        manifest, counts, failures = held.manifest, held.journal.counts(), held.journal.failures()
    series = {item["id"]: item for item in manifest["series"]}
    labels = {key: manifest["methods"][item["method"]]["label"] for key, item in series.items()}
    planned, done, failed = Counter[str](), Counter[str](), Counter[str]()
    for key, item in series.items():
        planned[labels[key]] += item["replications"]
        done[labels[key]] += counts.get(key, 0)
    causes: dict[tuple[str, str, str], list[Failure]] = {}
    for failure in (failure for failure in failures if failure[0] in series):
        key, status, message, count, _ = failure
        failed[labels[key]] += count
        # Messages that differ only in their numbers have one cause.
        causes.setdefault((labels[key], status, re.sub(r"\d[\d.e+-]*", "", message)), []).append(
            failure
        )

    most = "at most " if any(item["target_mcse"] for item in series.values()) else ""
    lines = [
        f"{folder}: {done.total():,} of {most}{planned.total():,} fits stored "
        f"({100 * done.total() // planned.total()}%), {failed.total():,} failed; "
        f"{counted(len(manifest['scenarios']), 'scenario')}, seed {manifest['seed']}",
        "",
    ]
    rows = [
        [label, *(f"{tally[label]:,}" for tally in (planned, done, failed))] for label in planned
    ]
    lines += aligned([["method", "planned", "stored", "failed"], *rows])
    ranked = sorted(causes.items(), key=lambda cause: -sum(failure[3] for failure in cause[1]))
    for (label, status, _), members in ranked[:_MOST_CAUSES]:
        key, _, message, _, replication = members[0]
        replay = [str(folder), f"--scenario={series[key]['scenario']}"]
        replay += [f"--replication={replication}", f"--method={label}"]
        lines += [
            "",
            f"{label}: {sum(failure[3] for failure in members):,} {status}: {message}",
            f"  simstudy replay {shlex.join(replay)}",
        ]
    if len(ranked) > _MOST_CAUSES:
        lines += [
            "",
            f"... and {len(ranked) - _MOST_CAUSES:,} rarer causes, in replications.parquet",
        ]
    last = manifest["commands"][-1]
    python = last.get("python", False)
    what, true = ("call", "True") if python else ("command", "true")
    if ranked:
        lines += ["", f"To try the failed fits again, repeat the {what} with retry_failed={true}."]
    if held.faults:
        lines += ["", *held.warnings(), f"Repeating the {what} rebuilds what it can."]
    return [*lines, "", f"Last {what}: {spelt(paths.restored(last['words']), python)}"]
