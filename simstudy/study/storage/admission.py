"""Whether a command's test set and metrics can join what a folder holds."""

from collections.abc import Collection, Iterable
from pathlib import Path

from simstudy.errors import InputError, counted
from simstudy.metrics.metric import Metric
from simstudy.study.columns import METRIC_RESERVED, METRICS, message_column
from simstudy.study.storage.journal import Journal
from simstudy.study.storage.manifest import Manifest, metrics_of, score_keys
from simstudy.study.storage.recovery import Holdings


def check_test_set(folder: Path, stored: Manifest, test_n: int | None) -> None:
    if (before := stored.get("test_n")) != test_n:
        where = f"a test set of {before:,}" if before else "the cohorts themselves"
        remedy = f"give test_n={before}" if before else "leave out test_n"
        raise InputError(
            f"{folder} holds scores taken on {where}; {remedy} to extend them, or choose another "
            "folder with out="
        )


def check_names(
    metrics: Iterable[Metric],
    settings: Iterable[str],
    stored: Manifest | None,
    journal: Journal | None,
) -> None:
    """Refuse a metric whose columns would have the name of another column."""
    known = metrics_of(stored)
    names = [*known, *(metric.name for metric in metrics if metric.name not in known)]
    scenarios = stored["scenarios"].values() if stored else ()
    taken = dict.fromkeys(METRIC_RESERVED, "a column of the results")
    for name in (*settings, *(key for scenario in scenarios for key in scenario["settings"])):
        taken[name] = "a scenario's setting"
    returned = dict.fromkeys(journal.value_names() if journal else (), "a method's column")
    for name in names:
        for column in (name, message_column(name)):
            if what := (taken if name in known else returned | taken).get(column):
                raise InputError(
                    f"the metric {name} needs the column {column!r}, which is the name of {what}; "
                    "rename one of them"
                )
            taken[column] = f"a column of the metric {name}"


def superseded(
    held: Holdings,
    metrics: Iterable[Metric],
    series: Collection[int],
    replace: bool,
) -> list[str]:
    """The stored scores that new versions of metrics displace, in words.

    They go only with `replace`, and only from the `series` that the command scores again.
    """
    folder, stored, journal, found = held.folder, held.manifest, held.journal, []
    for metric in metrics:
        old = metrics_of(stored).get(metric.name)
        if not old or old["fingerprint"] == metric.fingerprint:
            continue
        counts = {}
        for item in stored["series"]:
            (key,) = score_keys({"": old}, stored["scenarios"][item["scenario"]]).values()
            rows = (fit for fits in journal.fits(item["id"]) for fit in fits)
            counts[item["id"]] = sum(isinstance(r.get(METRICS, {}).get(key), float) for r in rows)
        scores = f"{counted(sum(counts.values()), 'score')} of the metric {metric.name}"
        if any(count and member not in series for member, count in counts.items()):
            raise InputError(
                f"{folder} holds {scores} made with other code or settings, some in scenarios or "
                "of methods that this command does not name. Give the new version another name, "
                "or score the whole run again with `simstudy score` and replace=true"
            )
        if any(counts.values()):
            if not replace:
                raise InputError(
                    f"{folder} holds {scores} made with other code or settings; give the new "
                    "version another name, or score those fits again with replace=true"
                )
            found.append(scores)
    return found
