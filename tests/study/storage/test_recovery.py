"""No command leaves a folder with fewer results than it had, whatever has happened to its files."""

import json
import random
import sqlite3
from contextlib import closing, suppress

import pandas as pd
import pytest

from simstudy.errors import InputError, RunError
from simstudy.report.run import Run
from simstudy.study.execution import runner
from simstudy.study.storage import tables
from simstudy.study.storage.journal import Journal
from simstudy.study.storage.manifest import read_manifest
from simstudy.study.storage.store import refresh
from tests.folder_support import (  # noqa: F401
    FILES,
    RUN,
    TABLES,
    InlinePool,
    as_first_release,
    assert_identical,
    contents,
    edit_manifest,
    inline_fits,
    put_back,
    sql,
    start_afresh,
    truncate,
)
from tests.run_support import TINY, assert_same, project_fixture, read_results  # noqa: F401

WORDS = "methods=[probe] method.probe.act=refuse method.probe.at=[2]"


def flip(name, share):
    content = bytearray((RUN / name).read_bytes())
    at = int(share * len(content))
    content[at : at + 64] = bytes(255 - byte for byte in content[at : at + 64])
    (RUN / name).write_bytes(content)


def only_connect():
    (RUN / "fits.sqlite").unlink()
    sqlite3.connect(RUN / "fits.sqlite").close()


def other_database():
    (RUN / "fits.sqlite").unlink()
    sql("CREATE TABLE visits (patient)")


def wipe_rows():
    """The page that holds the fits, and not their index."""
    ((page,),) = sql("SELECT rootpage FROM sqlite_master WHERE name = 'fits'")
    with (RUN / "fits.sqlite").open("rb+") as file:
        file.seek(4096 * (page - 1))
        file.write(bytes(4096))


#: How to do it, and the file that has to be kept.
DAMAGE = {
    "empty journal": (only_connect, None),
    "no journal": (lambda: (RUN / "fits.sqlite").unlink(), None),
    "deleted rows": (lambda: sql("DELETE FROM fits WHERE replication > 3"), None),
    "other database": (other_database, "fits.sqlite"),
    "text for a journal": (lambda: (RUN / "fits.sqlite").write_text("x" * 999), "fits.sqlite"),
    "short journal": (lambda: truncate("fits.sqlite", 0.9), "fits.sqlite"),
    "wiped page": (wipe_rows, "fits.sqlite"),
    "values": (lambda: sql("""UPDATE fits SET "values" = '{' WHERE rowid = 1"""), "fits.sqlite"),
    "groups": (lambda: sql("UPDATE fits SET groups = x'00' WHERE rowid = 3"), "fits.sqlite"),
    "message": (lambda: sql("UPDATE fits SET message = NULL WHERE rowid = 2"), "fits.sqlite"),
    "not UTF-8": (lambda: sql("UPDATE fits SET warning = CAST(x'ff' AS TEXT)"), "fits.sqlite"),
    "no tables": (lambda: [(RUN / name).unlink() for name in TABLES], None),
    **{f"short {name}": (lambda name=name: truncate(name), name) for name in TABLES},
    "flipped bits": (lambda: flip("subclasses.parquet", 0.25), "subclasses.parquet"),
    "short run.json": (lambda: truncate("run.json"), "run.json"),
    "no run.json": (lambda: (RUN / "run.json").unlink(), None),
    "undefined method": (lambda: edit_manifest(lambda m: m["methods"].clear()), "run.json"),
}


@pytest.mark.parametrize("target", ["individual", "average bootstrap=0"])
def test_one_damaged_file_costs_no_result(project, target):
    words = f"{WORDS} target={target}"
    longer = project.run(f"{words} replications=5 out=longer")
    whole = project.run(f"{words} replications=4")
    saved = contents()
    for name, (damage, kept) in DAMAGE.items():
        start_afresh(saved)
        damage()
        damaged = contents()
        project.made()
        code, out, _ = project.cli("status run")
        assert code == 0 and "4 of 4 fits stored (100%), 1 failed" in out, name
        assert project.cli("replay run --replication 1")[0] == 0
        assert contents() == damaged and project.made() == [1]
        refresh(RUN)
        assert_identical(read_results(RUN), whole)
        assert_identical(project.run(f"{words} replications=4"), whole)
        assert not project.made(), name
        assert_same(project.run(f"{words} replications=5"), longer)
        aside = {n: content for n, content in contents().items() if n not in FILES}
        assert aside == ({f"{kept}.kept-1": damaged[kept]} if kept else {}), name


@pytest.mark.parametrize("damage", ["empty journal", "short journal"])
def test_a_report_needs_only_whole_tables(project, damage):
    project.run(f"{WORDS} replications=4")
    as_first_release()
    DAMAGE[damage][0]()
    before = contents()
    refresh(RUN)
    run = Run.read(RUN)
    assert run.counts(run.pairs) == (4, 1) and contents() == before


@pytest.mark.parametrize("first_release", [False, True])
def test_a_journal_and_tables_that_each_hold_more_are_merged(project, first_release):
    both = "methods=[probe] scenario.gain=0,1"
    project.run(f"{both} replications=2")
    older = contents()
    project.run("methods=[probe] scenario.gain=0 replications=4")
    if first_release:
        as_first_release()
    pulled = contents()
    start_afresh(older)
    project.run("methods=[probe] scenario.gain=1 replications=4")
    if first_release:
        as_first_release()
    put_back(pulled, "run.json", *TABLES)
    assert "8 of" in project.cli("status run")[1]
    project.made()
    refresh(RUN)
    assert not project.made()
    assert_same(read_results(RUN), project.run(f"{both} replications=4 out=at_once"))


def test_a_method_that_only_the_journal_knows_is_kept_after_a_pull(project):
    project.run("methods=[probe] replications=2")
    pulled = contents()
    both = project.run("methods=[probe,{method:probe,label:mine}] replications=2")
    put_back(pulled, "run.json", *TABLES)
    refresh(RUN)
    assert_identical(read_results(RUN), both)


@pytest.mark.parametrize("first_release", [False, True])
def test_pulled_tables_of_another_version_are_not_mixed_with_the_journal(project, first_release):
    project.run("methods=[probe] replications=4")
    if first_release:
        as_first_release()
    older = contents()
    newer = project.run("methods=[probe] method.probe.noise=2 replications=2 replace=true")
    if first_release:
        as_first_release()
    put_back(older, "fits.sqlite")
    refresh(RUN)
    assert_identical(read_results(RUN), newer)
    with pytest.raises(InputError, match=r"made with noise=2.0, not 0.1"):
        project.run("methods=[probe] replications=4")
    words = "methods=[probe] method.probe.noise=2 replications=3"
    assert_same(project.run(words), project.run(f"{words} out=at_once"))
    assert project.stored() == 4 + 3


@pytest.mark.parametrize("first_release", [False, True])
def test_the_journal_of_another_seed_is_set_aside(project, first_release):
    project.run("methods=[probe] replications=4 seed=2 out=other")
    ours = project.run("methods=[probe] replications=2")
    for folder in (RUN, RUN.with_name("other")) if first_release else ():
        as_first_release(folder)
    foreign = contents(RUN.with_name("other"))
    put_back(foreign, "fits.sqlite")
    refresh(RUN)
    assert_identical(read_results(RUN), ours)
    assert_identical(project.run("methods=[probe] replications=2"), ours)
    assert contents()["fits.sqlite.kept-1"] == foreign["fits.sqlite"]


def test_what_cannot_be_settled_is_refused_and_left_alone(project):
    project.run("methods=[probe] replications=2 seed=2 out=seed")
    project.run("methods=[probe] replications=2 method.probe.noise=2 out=version")
    seed, version = (contents(RUN.with_name(name)) for name in ("seed", "version"))
    project.run("methods=[probe] replications=2")
    older = contents()
    project.run("methods=[probe] replications=3")
    saved = contents()

    def both_behind():
        put_back(older, "fits.sqlite")
        truncate("replications.parquet")

    def first_release(name):
        as_first_release()
        truncate(name) if name else (RUN / "run.json").unlink()

    def interrupted_replace():
        as_first_release()
        put_back(version, "run.json")
        edit_manifest(lambda manifest: manifest["commands"][0]["words"].append("replace=true"))
        sql("DELETE FROM fits")
        sql("DELETE FROM flags")
        sql(f"INSERT INTO fits SELECT {read_manifest(RUN)['series'][0]['id']}, 9, 'error', '', '', "
            "1.0, '{}', 0, x''")  # fmt: skip

    for damage, message in [
        (lambda: put_back(seed, *TABLES), "is from a run with seed=2, not 1"),
        (lambda: put_back(version, *TABLES), "holds another version of probe"),
        (lambda: put_back(version, "run.json"), "holds another version of probe"),
        (both_behind, "covers 1 fit that can be read neither"),
        (lambda: first_release("run.json"), "no other file there has a copy"),
        (lambda: first_release(None), "but no run.json"),
        (interrupted_replace, "an interrupted replace=true"),
        (lambda: edit_manifest(lambda m: m.update(format_version=3)), "has format version 3"),
    ]:
        for command in (f"run {TINY} methods=[probe] replications=4 replace=true", "report run"):
            start_afresh(saved)
            damage()
            before = contents()
            code, _, err = project.cli(command)
            assert code == 2 and message in err and err.count("\n") == 1
            assert contents() == before


def test_a_report_is_not_made_from_nothing(project):
    project.run("methods=[probe] replications=2")
    for name in ("fits.sqlite", *TABLES):
        truncate(name, 0.01)
    before = contents()
    code, _, err = project.cli("report run")
    assert code == 2 and "No fit can be read" in err and contents() == before


def test_a_truncated_journal_gives_up_only_the_fits_that_were_cut_off(project):
    project.run("methods=[probe] replications=40")
    for name in TABLES:
        (RUN / name).unlink()
    truncate("fits.sqlite", 0.8)
    project.made()
    assert len(project.run("methods=[probe] replications=40").replications) == 40
    assert 0 < len(project.made()) < 20


def test_tables_are_never_written_over_fuller_ones(project):
    project.run("methods=[probe] replications=3")
    sql("DELETE FROM fits WHERE replication = 3")
    before = contents()
    with closing(Journal(RUN)) as journal, pytest.raises(RunError, match="holds 1 fit that new"):
        tables.write_tables(RUN, read_manifest(RUN), journal)
    assert contents() == before


def test_an_interrupted_retry_keeps_the_failures_that_it_did_not_reach(project, monkeypatch):
    words = "methods=[probe] method.probe.act=refuse method.probe.at=[1,2,3] replications=3"
    project.run(words)
    project.write("mended", "")

    class Interrupted(InlinePool):
        def run(self, batches):
            yield next(super().run(batches))
            raise KeyboardInterrupt

    monkeypatch.setattr(runner, "open_pool", lambda options: Interrupted())
    assert project.cli(f"run {TINY} {words} retry_failed=true")[0] == 130
    refresh(RUN)
    assert list(read_results(RUN).replications.status) == ["ok", "failed", "failed"]


def test_a_restored_fit_that_fails_when_made_again_stays_good(project):
    project.write("mended", "")
    first = project.run(f"{WORDS} replications=3")
    (project.folder / "mended").unlink()
    (RUN / "fits.sqlite").unlink()
    more = project.run(f"{WORDS} replications=4").replications
    pd.testing.assert_frame_equal(more.head(3), first.replications)


def results():
    """Each fit that a plain reader finds in the tables, or in a sound journal of this run."""
    found = {}
    with suppress(Exception):
        rows = pd.read_parquet(RUN / "replications.parquet", page_checksum_verification=True)
        found = {(r.scenario_id, r.method, r.replication): r.status for r in rows.itertuples()}
    with suppress(Exception), closing(Journal(RUN)) as journal:
        journal.verify()
        manifest = json.loads((RUN / "run.json").read_text())
        for series in manifest["series"]:
            label = manifest["methods"][series["method"]]["label"]
            for fit in (fit for fits in journal.fits(series["id"]) for fit in fits):
                key = series["scenario"], label, fit["replication"]
                found[key] = "ok" if found.get(key) == "ok" else fit["status"]
    return set(found) | {(*key, "ok") for key, status in found.items() if status == "ok"}


@pytest.mark.parametrize("seed", range(4))
def test_random_damage_and_commands_never_lower_the_results(project, seed):
    rng = random.Random(seed)
    methods = "methods=[probe,{method:probe,label:b,act:refuse,at:[2]}]"
    target = rng.choice(["", "target=average bootstrap=0"])
    right = project.run(f"{methods} {target} scenario.gain=0,1 replications=5 out=right")
    right = right.replications.set_index(["scenario_id", "method", "replication"]).estimate

    def run():
        some = rng.choice([methods, "methods=[probe]"])
        size = f"scenario.gain={rng.choice(['0', '1', '0,1'])} replications={rng.randint(1, 5)}"
        more = rng.choice(["", "", "retry_failed=true", "replace=true", "dry_run=true"])
        return project.cli(f"run {TINY} {some} {target} {size} {more}")[0]

    def report():
        try:
            refresh(RUN)
        except InputError:
            return 2
        return 0

    project.run(f"{methods} {target} replications=1 scenario.gain=0")
    history, mended = [contents()], 0
    for _ in range(25):
        broken = []
        for name in rng.sample(FILES, rng.choice([0, 1, 1, 2, 3])):
            kind = rng.choice(["older", "older", "delete", "empty", "truncate", "flip"])
            if kind == "older" or not (RUN / name).exists():
                put_back(rng.choice(history), name)
            elif kind == "delete":
                (RUN / name).unlink()
            elif kind == "flip" and name != "fits.sqlite":
                flip(name, rng.random())
            else:
                truncate(name, 0 if kind == "empty" else 0.9 * rng.random())
                broken += [content for content in [(RUN / name).read_bytes()] if content]
        files, before = contents(), results()
        command = rng.choice([run, run, run, report, "status run", "replay run --replication 1"])
        code = command() if callable(command) else project.cli(command)[0]
        assert code in (0, 2) and results() >= before
        assert all(content in contents().values() for content in broken)
        if code and callable(command):
            assert contents() == files
            start_afresh(history[-1])
        elif callable(command) and contents() != files:
            shown = read_results(RUN).replications.set_index(right.index.names).estimate
            assert {key for key in before if len(key) == 3} <= set(shown.index)
            pd.testing.assert_series_equal(shown, right[shown.index])
            history.append({name: contents()[name] for name in FILES})
            mended += 1
    assert mended >= 3
