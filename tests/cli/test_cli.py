"""The `simstudy` command, and `simstudy.run` from a script and from a prompt."""

import subprocess

import numpy as np
import pandas as pd
import pytest

from simstudy.config.catalog import Catalog
from tests.run_support import TINY, project_fixture  # noqa: F401

HU = "run scenario=hu2021 methods=[cox]"


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("rn", "unknown command 'rn'; did you mean 'run'?"),
        ("run", "name a study or a scenario"),
        ("run study=quik", "unknown study 'quik'; did you mean 'quick'?"),
        ("run scenario=hu2012", "did you mean 'hu2021'?"),
        ("run study=quick replication=3", "did you mean 'replications'?"),
        ("run study=quick +sede=3", "did you mean 'seed'?"),
        ("run study=quick n=50", "did you mean 'scenario.n'?"),
        ("run study=quick senario.n=50", "did you mean 'scenario.n'?"),
        ("run study=quick scenario.horizon=2", "did you mean 'horizon'?"),
        ("run study=quick scenario.censorng=0.3", "did you mean 'censoring'?"),
        ("run study=quick --jobs 2", "write key=value"),
        (
            "run study=quick methods=[aft_bart]",
            "unknown method 'aft_bart'; did you mean 'aft_bart_",
        ),
        ("run study=quick methods=[cox, rsf]", "a list is [a,b] without spaces"),
        ("run study=quick methods=[logistic]", "cannot be used here"),
        ("run study=quick method.rfs.trees=5", "did you mean 'rsf'?"),
        ("run study=quick method.rsf.tres=5", "did you mean 'trees'?"),
        ("run study=quick method.rsf.trees=0", "method.rsf.trees must be from 1"),
        ("run scenario=hu2021 methods=[km]", "choose the estimand rmst or survival"),
        (f"{HU} scenario.censoring=1.2", "scenario.censoring is a share"),
        (f"{HU} scenario.censoring=0.2,1.2", "not 1.2"),
        (f"{HU} scenario.censoring=20%", "must be a number, not '20%'"),
        (f"{HU} scenario.n=0", "scenario.n must be from 2 to 10,000,000, not 0"),
        (f"{HU} scenario.n=1e9", "scenario.n must be from 2 to 10,000,000"),
        (f"{HU} scenario.overlap=nan", "must be a number"),
        (f"{HU} scenario.sd=-1", "x1 must be finite"),
        (f"{HU} scenario.hazards=nhp", "did you mean 'nph'?"),
        (f"{HU} scenario.hidden=[x3,age]", "unknown covariate 'age'"),
        (f"{HU} estimand=rmts", "did you mean 'rmst'?"),
        (f"{HU} estimand=rmst", "needs a time, such as horizon=2"),
        (f"{HU} horizon=2", "a horizon needs estimand=rmst"),
        (f"{HU} estimand=quantile quantile=1", "above 0 and below 1"),
        (f"{HU} replications=0", "replications must be from 1"),
        (f"{HU} seed=1,2", "seed takes one value"),
        (f"{HU} seed=1 seed=2", "seed is given twice"),
        (f"{HU} jobs=0", "jobs must be from 1"),
        (f"{HU} min_replications=5", "needs a target error"),
        (f"{HU} out=configs/probe.py", "is a file; name a folder"),
        (f"{HU} --config-dir nowhere", "the config folder nowhere does not exist"),
        (f"{HU} scenario.n=range(2,1000000000)", "between 1 and 10,000 values"),
        (f"{HU} scenario.n=range(2,200) scenario.sd=range(1,200)", "the limit is 10,000"),
        (f"{HU} scenario.n=range(2,200) replications=1000000", "the limit is 100,000,000"),
        ("simulate scenario=hu2021", "name the file to write"),
        ("simulate scenario=hu2021 out=cohort.txt", "must end in .parquet or .csv"),
        ("simulate scenario=hu2021 scenario.n=5,6 out=cohort.csv", "cannot sweep"),
        ("status nowhere", "nowhere is not a run folder"),
        ("list cx", "did you mean 'cox'?"),
    ],
)
def test_bad_input_gets_one_line_before_any_work(project, command, message):
    code, out, err = project.cli(command)
    assert (code, out) == (2, "") and err.startswith("simstudy: ") and err.count("\n") == 1
    assert message in err
    assert [path.name for path in project.folder.iterdir()] == ["configs"]


def test_help_imports_nothing_beyond_the_standard_library(project):
    script = """if True:
        import contextlib, sys
        before = set(sys.modules)
        from simstudy.cli import _parsers, main
        for words in [[], *([name] for name in _parsers()[1])]:
            with contextlib.suppress(SystemExit):
                main([*words, "--help"])
        added = {name.partition(".")[0] for name in set(sys.modules) - before}
        print(*added - sys.stdlib_module_names, file=sys.stderr)
    """
    out, err = project.start("-c", script).communicate(timeout=60)
    assert "usage: simstudy run" in out and err == "simstudy\n"


def test_simulate_writes_the_cohort_with_its_truth(project):
    command = "simulate scenario=hu2021 scenario.n=5000 seed=1 out=cohort.parquet"
    code, out, _ = project.cli(command)
    assert code == 0 and out.startswith("Wrote 5,000 subjects to cohort.parquet")
    cohort = pd.read_parquet("cohort.parquet")
    rest = ["treatment", "time", "event", "true_propensity", "true_effect"]
    assert list(cohort) == [f"x{j}" for j in range(1, 11)] + rest
    # Four standard errors around the population's values.
    np.testing.assert_allclose(cohort[["treatment", "event"]].mean(), [0.5, 0.8], atol=0.028)
    assert cohort.true_effect.mean() == pytest.approx(0.729, abs=0.093)
    assert project.cli(command.replace(".parquet", ".csv"))[0] == 0
    assert pd.read_csv("cohort.csv", float_precision="round_trip").equals(cohort)


def test_list_shows_what_can_be_named_and_what_is_broken(project):
    project.write("configs/study/broken.yaml", "methods: [cox\n")
    code, out, _ = project.cli("list")
    usable, broken = out.split("Not usable")
    names = {line.split()[0] for line in usable.splitlines() if line.startswith("  ")}
    assert code == 0 and {"tiny", "probe", "rmst", *Catalog().files("study")} <= names
    assert {*Catalog().files("method"), *Catalog().files("scenario")} <= names
    assert "broken.yaml: line 2" in broken
    assert "ties: efron" in project.cli("list cox")[1]


def test_a_run_ends_with_a_summary_and_where_the_files_are(project):
    label = "'=1+1\x1b[2J'"
    words = [
        *TINY.split(),
        f"methods=[{{method:cox,label:{label}}}]",
        "scenario.gain=0,1",
        "jobs=1",
    ]
    code, out, _ = project.cli(["run", *words, "replications=4"])
    summary = pd.read_parquet("run/summary.parquet").query("metric == 'pehe'")
    assert code == 0 and list(summary.method) == [label.strip("'")] * 2 and "\x1b" not in out
    for row in summary.itertuples():
        assert f"{row.value:.3f} ({row.mcse:.3f})" in out.split(f"gain={row.gain:g}\n")[1]
    assert "Tables in run: replications.parquet, subclasses.parquet, summary.parquet" in out


SCRIPT = """\
import simstudy
from simstudy.methods.learners.cox import Cox

print("started")

class Mine(Cox):
    pass

results = simstudy.run("scenario=tiny", "methods=[cox,mine]", "replications=2", "jobs=2")
print(list(results), results.replications.pehe.nunique(), *results["replications"].status)
"""


@pytest.mark.parametrize("where", ["script", "prompt"])
def test_run_needs_no_main_guard(project, where):
    project.write("configs/method/mine.yaml", "_target_: __main__.Mine\n")
    project.write("script.py", SCRIPT)
    process = project.start("script.py" if where == "script" else "-i", stdin=subprocess.PIPE)
    out, err = process.communicate(SCRIPT, timeout=300)
    assert out == "started\n['replications', 'subclasses', 'summary'] 2 ok ok ok ok\n", err
    assert "started" not in err and "Traceback" not in err
