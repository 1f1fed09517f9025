"""From a command's words to scenarios, methods and replications."""

from itertools import product
from pathlib import Path

from simstudy.config.catalog import Catalog
from simstudy.study.planning.overrides import read_overrides
from simstudy.study.planning.plan import make_plan
from tests.run_support import project_fixture  # noqa: F401

TWELVE = {
    *("aft_lognormal", "aft_weibull", "cox", "aft_bart_sp", "aft_bart_np", "aft_bart_np_ps"),
    *("rsf", "deepsurv", "dr_dl", "bj_dl", "tshee", "gaph"),
}
AXES = ("n", "heterogeneity", "hazards", "censoring", "overlap", "dependent_censoring", "hidden")


def plan(words):
    return make_plan(read_overrides(words.split()))


def grid(planned, axes=AXES):
    """For each scenario, the replications of each method."""
    found = {}
    for series in planned.series:
        key = tuple(series.condition.scenario.settings[axis] for axis in axes)
        found.setdefault(key, {})[series.labelled.label] = series.replications
    return found


def test_hu2021_has_the_64_scenarios_of_the_paper():
    sizes, hazards, shares = (500, 5000), ("ph", "nph"), (0.2, 0.6)
    main = product(sizes, ("i", "ii", "iii", "iv"), hazards, shares, [1], [False], ["none"])
    overlap = product(sizes, ["iv"], hazards, [0.6], (2.5, 5), [False], ["none"])
    dependent = product(sizes, ["iv"], hazards, [0.6], (1, 2.5, 5), [True], ["none"])
    hidden = product([5000], ["iii"], hazards, shares, [1], [False], ("x3", "x3+x5", "x3+x5+x6"))
    methods = dict.fromkeys([*main, *hidden], TWELVE)
    for key in (*overlap, *dependent):
        methods[key] = {"aft_bart_np", "aft_bart_np_ps"} if key[2] == "ph" else TWELVE
    assert len(methods) == 64

    planned = plan("study=hu2021")
    found = grid(planned)
    assert found.keys() == methods.keys()
    for key, replications in found.items():
        assert methods[key] <= replications.keys()
        assert {replications[name] for name in methods[key]} == {250 if key[0] == 5000 else 1000}
        assert "cox" not in replications or methods[key] == TWELVE
    assert {series.condition.estimand.name for series in planned.series} == {"median"}
    assert set(grid(planned, ("sd", "reading"))) == {(0.35, "survival")}


def test_the_commands_of_the_manual():
    quick = plan("study=quick")
    assert quick.folder == Path("runs/quick") and len(grid(quick)) == 3
    assert all(methods.keys() >= TWELVE for methods in grid(quick).values())

    short = plan("study=hu2021 replications=10 jobs=8")
    assert len(grid(short)) == 64 and short.options.jobs == 8
    assert {series.replications for series in short.series} == {10}

    sweep = plan(
        "scenario=hu2021 scenario.n=500,5000 scenario.heterogeneity=i,iv scenario.overlap=2.5 "
        "scenario.censoring=0.6 scenario.hazards=nph methods=[cox,aft_bart_np] estimand=median "
        "replications=20 seed=1 jobs=2 out=runs/mine"
    )
    assert sweep.folder == Path("runs/mine")
    assert grid(sweep) == {
        (n, heterogeneity, "nph", 0.6, 2.5, False, "none"): {"cox": 20, "aft_bart_np": 20}
        for n, heterogeneity in product((500, 5000), ("i", "iv"))
    }


def test_an_override_narrows_an_axis_or_replaces_it():
    whole = grid(plan("study=hu2021"))
    assert grid(plan("study=hu2021 scenario.n=500")) == {
        k: v for k, v in whole.items() if k[0] == 500
    }
    assert set(grid(plan("study=hu2021 scenario.hidden=[x5,x3]"))) == {
        key for key in whole if key[6] == "x3+x5"
    }
    assert grid(plan("study=hu2021 methods=[cox]")).keys() == {
        k for k in whole if "cox" in whole[k]
    }
    larger = grid(plan("study=quick scenario.n=700,900 methods=[cox,aft_loglogistic]"))
    quick = grid(plan("study=quick"))
    assert set(larger) == {(n, *key[1:]) for n in (700, 900) for key in quick}
    assert all(methods.keys() == {"cox", "aft_loglogistic"} for methods in larger.values())


def test_method_settings_are_overridden_swept_and_labelled():
    planned = plan(
        "scenario=hu2021 methods=[rsf,{method:rsf,label:small,trees:50},cox] "
        "method.rsf.trees=100,200 method.small.nodesize=7 method.cox.ties=breslow"
    )
    methods = {series.labelled.label: series.labelled.method for series in planned.series}
    assert list(methods) == ["rsf[trees=100]", "rsf[trees=200]", "small", "cox"]
    assert [method.trees for method in list(methods.values())[:3]] == [100, 200, 50]
    assert (methods["small"].nodesize, methods["cox"].ties) == (7, "breslow")


def test_estimands_sweep():
    planned = plan(
        "scenario=hu2021 methods=[cox] estimand=median,rmst,quantile horizon=1,2 quantile=0.1"
    )
    names = [str(series.condition.estimand) for series in planned.series]
    assert names == ["median", "rmst at 1", "rmst at 2", "quantile at 0.1"]


def test_a_command_without_a_study_has_a_folder_for_its_design():
    words = "scenario=hu2021 methods=[cox]"
    assert plan(words).folder == plan(f"{words} replications=50 jobs=1").folder
    assert plan(words).folder != plan(f"{words} seed=2").folder
    assert plan("study=quick seed=2").folder == Path("runs/quick-seed2")


def test_a_users_file_comes_before_ours_and_the_command_before_both(project):
    project.write("configs/study/quick.yaml", "scenario: tiny\nmethods: [cox]\njobs: 4\nseed: 7\n")
    options = plan("study=quick").options
    assert (options.jobs, options.seed) == (4, 7) and plan("study=quick seed=8").options.seed == 8
    assert plan("study=quick scheduler=somewhere").options.jobs is None
    assert "hu2021" in Catalog.at().files("study")
