"""A table's design is never misread in silence, and an ordinary table is never stopped."""

import os
import re
import shlex
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from lifelines import datasets

import simstudy
from simstudy.cli import main
from simstudy.errors import InputError
from tests.cohort_files import read
from tests.ordinary_cohorts import ordinary
from tests.run_support import ROOT

pytestmark = pytest.mark.filterwarnings("ignore::simstudy.DataWarning")


def trial(n=600, seed=0):
    """Treatment delays relapse, and death follows it. Returns the relapses too, in days."""
    g = np.random.default_rng(seed)
    z, c = g.binomial(1, 0.5, n), g.uniform(1500, 7000, n)
    relapse = g.exponential(1100 + 700 * z)
    death = relapse + g.exponential(700, n)
    table = pd.DataFrame({"time": np.ceil(np.minimum(death, c)), "event": death <= c})
    table = table.assign(treatment=z, age=g.normal(60, 9, n).round(), sex=g.integers(2, size=n))
    return (
        table.assign(lab=g.lognormal(size=n).round(2)),
        np.ceil(np.minimum(relapse, c)),
        relapse <= c,
    )


TRIAL, RTIME, RELAPSED = trial()
N = len(TRIAL)


def refusal(table, **options):
    with pytest.raises(InputError) as caught:
        read(table, **options)
    return str(caught.value)


def suspects(table, **options):
    message = refusal(table, style="command", **options)
    assert message.startswith("a covariate must be known at baseline")
    return shlex.split(re.search(r"--exclude ([^,]*)", message)[1])


@pytest.mark.parametrize(
    "later",
    [
        {"r": RTIME, "s": RELAPSED},
        {"r": np.where(RELAPSED, RTIME, np.nan)},
        {"r": np.where(RELAPSED, RTIME, 0)},
        {"r": np.where(RELAPSED, RTIME, 9999)},
        {"r": (RTIME / 30.4375).round(1), "s": RELAPSED},
        {"months": np.where(RELAPSED, (RTIME / 30.4375).round(), np.nan)},
        {"r": RTIME, "site": np.where(RELAPSED, np.where(RTIME % 2, "bone", "liver"), None)},
        {"relapsed": RELAPSED},
        {"attained": TRIAL.age + TRIAL.time / 365.25},
        {
            "cause": np.where(
                TRIAL.event & (TRIAL.time % 5 > 0), np.where(RTIME % 2, "a", "b"), None
            )
        },
    ],
    ids=lambda later: "+".join(later),
)
def test_later_outcomes_are_all_named_at_once_and_either_option_settles_them(later):
    table = TRIAL.assign(**later)
    assert suspects(table) == sorted(later)
    for settled in ({"exclude": list(later)}, {"covariates": ["age", "sex", "lab"]}):
        assert read(table, **settled).cohort.names == ("age", "sex", "lab")
    assert len(read(table, covariates=list(later)).encoding.covariates) == len(later)


def test_a_later_outcome_is_found_in_whole_years_in_a_small_trial_and_beyond_the_time():
    years = TRIAL.assign(time=np.ceil(TRIAL.time / 365), r=np.ceil(RTIME / 365))
    assert suspects(years) == ["r"]
    small, rtime, _ = trial(60)
    assert suspects(small.assign(r=rtime)) == ["r"]
    to_relapse = TRIAL.assign(time=RTIME, event=RELAPSED, d=TRIAL.time, died=TRIAL.event)
    assert suspects(to_relapse) == ["d", "died"]


def test_a_status_is_still_named_once_its_time_is_excluded():
    assert "exclude=['r', 's']" in refusal(TRIAL.assign(r=RTIME, s=RELAPSED), exclude="r")


def test_the_way_out_can_be_pasted(tmp_path, capsys):
    file = tmp_path / "trial.csv"
    TRIAL.assign(**{"relapse (days)": RTIME, "it's back": RELAPSED}).to_csv(file, index=False)
    command = ["analyze", str(file), "--method", "km", "--out", str(tmp_path / "out")]
    assert main(command) != 0
    pasted = re.search(r"out with (--exclude .*), or name", capsys.readouterr().err)[1]
    assert main([*command, *shlex.split(pasted)]) == 0
    assert "Covariates: age, sex, lab." in capsys.readouterr().out

    words = ["scenario=plasmode", f"scenario.cohort='{file}'"]
    with pytest.raises(InputError) as caught:
        simstudy.simulate(*words)
    pasted = re.search(r"out with (.*), or name", str(caught.value))[1]
    assert "lab" in simstudy.simulate(*words, *shlex.split(pasted))


def test_a_plasmode_scenario_takes_a_third_status_and_independent_rows(tmp_path):
    status = np.where(TRIAL.event, 1, 2 * TRIAL.sex)
    TRIAL.assign(event=status, litter=np.arange(N) // 3).to_csv(tmp_path / "a.csv", index=False)
    words = ["scenario=plasmode", f"scenario.cohort='{tmp_path}/a.csv'", "scenario.event_level=1"]
    for way_out in ("scenario.censored_level=2", "scenario.independent=litter"):
        with pytest.raises(InputError, match=way_out):
            simstudy.simulate(*words)
        words.append(way_out)
    assert "litter" not in simstudy.simulate(*words)


@pytest.mark.parametrize("options", [{}, {"covariates": ["age"]}])
def test_a_treatment_that_starts_during_follow_up_is_refused(options):
    wait = np.ceil(np.random.default_rng(1).exponential(1000, N))
    treated = wait < TRIAL.time
    table = TRIAL.assign(treatment=treated, wait=np.where(treated, wait, np.nan))
    assert re.search("'wait' .* only one arm.*immortal time.*landmark", refusal(table, **options))
    assert "immortal time" in read(table, exclude="wait").notes[0]


@pytest.mark.parametrize("name", ["id", "person", "k", None])
@pytest.mark.parametrize("option", [None, "id", "exclude", "covariates"])
def test_repeated_subjects_are_refused_under_any_name_and_option(name, option):
    table = pd.concat([TRIAL.assign(**{name: np.arange(N)} if name else {})] * 3, ignore_index=True)
    table["weight"] = np.random.default_rng(1).normal(70, 9, 3 * N).round()
    options = {option: ["sex"] if option == "covariates" else name} if option else {}
    message = refusal(table, **options)
    assert "not to be independent" in message
    assert "keep one row for each subject" in message
    assert len(read(table[:N], **options).cohort) == N


def test_two_eyes_are_found_by_what_they_share_and_need_a_statement():
    other = trial(seed=1)[0][["time", "event"]]
    eyes = pd.concat([TRIAL, TRIAL.assign(**other)], ignore_index=True)
    eyes["k"] = [f"A{k}" for k in range(N)] * 2
    message = refusal(eyes, covariates=["sex"])
    assert "the same 'k' have the same 'age', 'lab', 'sex'" in message
    assert message.endswith("independent='k'")
    data = read(eyes, independent="k")
    assert (len(data.cohort), data.cohort.names) == (2 * N, ("age", "sex", "lab"))
    assert "count as independent subjects" in data.notes[0]


def test_a_row_for_each_period_is_found_under_any_name():
    periods = np.ceil(TRIAL.time / 200).astype(int)
    table = TRIAL.assign(k=np.arange(N)).loc[TRIAL.index.repeat(periods)].drop(columns="lab")
    table["time"] = table.groupby("k").cumcount() + 1
    table["event"] &= ~table.k.duplicated(keep="last")
    assert "rows with the same 'k'" in refusal(table)


def test_numbers_that_start_again_in_each_centre_identify_a_subject_together():
    table = TRIAL.assign(centre=np.arange(N) // 100, patient=np.arange(N) % 100)
    assert "'patient' repeats" in refusal(table)
    assert len(read(table, id=["centre", "patient"]).cohort) == N


@pytest.mark.parametrize(
    ("start", "stop"),
    [
        ("entry", "futime"),
        ("tstart", "tstop"),
        ("time1", "time2"),
        ("age_entry", "age_exit"),
        ("age_at_entry", "age_last"),
    ],
)
@pytest.mark.parametrize("left_out", [False, True])
def test_delayed_entry_is_refused_even_if_the_entry_is_no_covariate(start, stop, left_out):
    entry = np.random.default_rng(1).uniform(-500, 1500, N).clip(0).round()
    table = TRIAL.assign(**{start: entry})[entry < TRIAL.time].rename(columns={"time": stop})
    message = refusal(table, time=stop, exclude=[start] * left_out)
    assert re.match(f"'{start}' seems to be when each row's follow-up starts.*immortal", message)
    assert "delayed entry" in refusal(table.rename(columns={start: "w"}), time=stop)
    assert read(table.assign(**{start: 0}), time=stop)


@pytest.mark.parametrize("seeds", np.arange(120).reshape(4, -1), ids=lambda seeds: str(seeds[0]))
def test_no_ordinary_cohort_is_stopped_or_loses_a_column(seeds):
    for seed in seeds:
        table = ordinary(seed)
        assert len(read(table).encoding.covariates) == table.shape[1] - 3


def test_nor_is_a_sign_whose_carriers_all_survive():
    table = TRIAL.assign(time=TRIAL.time.clip(0, 2000), event=TRIAL.event & (TRIAL.time < 2000))
    assert "good" in read(table.assign(good=(TRIAL.time > 2000) & (TRIAL.age < 60))).cohort.names


@pytest.mark.parametrize(("n", "extra"), [(30, 500), (300, 500), (20_000, 10)])
def test_neither_is_a_wide_or_a_long_one(n, extra):
    assert len(read(ordinary(n, n, extra)).cohort) == n


def shuffled(table, seed):
    table = table.sample(frac=1, random_state=seed).sample(frac=1, axis=1, random_state=seed)
    return table.reset_index(drop=True)


@pytest.mark.parametrize("n", [40, 60, 12_000])
def test_the_order_of_rows_and_columns_changes_no_verdict_and_no_reference_level(n):
    table, rtime, relapsed = trial(n)
    table["grade"] = np.resize(["c", "b", "a", "d"], n)

    def verdict(frame):
        try:
            return sorted(read(frame).cohort.names)
        except InputError as error:
            return re.sub(r"\(rows .*?\)", "", str(error))

    assert "grade=a" not in verdict(table)
    for frame in (table, table.assign(r=rtime, s=relapsed), pd.concat([table] * 2)):
        assert verdict(shuffled(frame, 1)) == verdict(shuffled(frame, 2)) == verdict(frame)


def roles(text, **options):
    return dict(zip(("time", "event", "treatment"), text.split(), strict=True)) | options


def test_the_data_sets_of_lifelines():
    nodes = roles("survtime censdead hormone", treated=2)
    assert suspects(datasets.load_lymph_node(), **nodes) == ["censrec", "rectime"]
    heart = datasets.load_stanford_heart_transplants()
    assert "immortal time" in refusal(heart, **roles("stop event transplant", id="id"))
    recur = roles("TIME1 CENSOR TREAT", event_level=1)
    assert "'TIME0' seems to be when" in refusal(datasets.load_recur(), **recur)
    for table, columns in (
        (datasets.load_rossi(), roles("week arrest fin")),
        (datasets.load_lung(), roles("time status sex", treated=2)),
        (datasets.load_larynx(), roles("time death Stage_IV")),
        (datasets.load_kidney_transplant(), roles("time death black_male")),
    ):
        assert len(read(table, **columns).encoding.covariates) == table.shape[1] - 3


LATER = {
    "myeloid": (roles("futime death trt", treated="B"), ["crtime", "rltime", "txtime"]),
    "mgus": (roles("futime death sex", treated="male"), ["pcdx", "pctime"]),
    "mgus2": (roles("futime death sex", treated="M"), ["pstat", "ptime"]),
    "rotterdam": (roles("dtime death hormon"), ["recur", "rtime"]),
    "flchain": (roles("futime death sex", treated="M"), ["chapter"]),
    "veteran": (roles("time status trt", treated=2), []),
    "pbc": (roles("time status sex", treated="m", event_level=2, censored_level=1), []),
    "nwtco": (roles("edrel rel histol", treated=2), []),
}
REFUSED = {
    "colon": (roles("time status sex"), "'id' repeats"),
    "pbcseq": (roles("futime status trt", event_level=[1, 2], covariates="age"), "'id' repeats"),
    "rats": (roles("time status rx"), "independent='litter'"),
    "cgd": (roles("tstop status treat"), "'tstart' seems to be when"),
    "bladder2": (roles("stop event rx", treated=2), "'start' seems to be when"),
    "jasa": (roles("futime fustat transplant"), "'wait.time' .* only one arm"),
    "pbc": (roles("time status sex", treated="m", event_level=1), "what '2' means"),
}


@pytest.fixture(scope="module")
def survival(tmp_path_factory):
    """A folder with data sets of R's survival, as `write.csv` saves them."""
    rscript = os.environ.get("RSCRIPT") or shutil.which("Rscript")
    if not rscript:
        pytest.skip("needs R")
    folder = tmp_path_factory.mktemp("survival")
    code = (
        'for (n in commandArgs(TRUE)) write.csv(getExportedValue("survival", n), paste0(n, ".csv"))'
    )
    subprocess.run([rscript, "-e", code, *LATER, *REFUSED, *BASELINE], cwd=folder, check=True)
    return folder


@pytest.mark.parametrize("name", LATER)
def test_exactly_the_later_columns_of_rs_data_sets_are_named(survival, name):
    file, (options, later) = survival / f"{name}.csv", LATER[name]
    assert not later or suspects(file, **options) == later
    assert "age" in read(file, **options, exclude=later).cohort.names or name == "myeloid"


@pytest.mark.parametrize("name", REFUSED)
def test_rs_data_sets_of_another_design_are_refused(survival, name):
    options, cause = REFUSED[name]
    assert re.search(cause, refusal(survival / f"{name}.csv", **options))


@pytest.mark.parametrize("name", ["colon", "pbcseq"])
def test_so_are_their_repeated_subjects_under_another_name(survival, name):
    table = pd.read_csv(survival / f"{name}.csv", index_col=0).rename(columns={"id": "k"})
    assert "rows with the same 'k'" in refusal(table, **REFUSED[name][0])


BASELINE = {
    "flchain": (
        "futime",
        "death",
        "sex",
        "M",
        "age sample.yr kappa lambda flc.grp creatinine mgus",
    ),
    "mgus2": ("futime", "death", "sex", "M", "age hgb creat mspike"),
    "veteran": ("time", "status", "trt", 2, "celltype karno diagtime age prior"),
    "myeloid": ("futime", "death", "trt", "B", "sex flt3"),
}


@pytest.mark.parametrize("name", BASELINE)
def test_the_default_estimate_agrees_with_grf(survival, name):
    *roles, treated, covariates = BASELINE[name]
    peer = pd.read_csv(ROOT / "tests" / "data" / "r_cohorts.csv", index_col="cohort").loc[name]
    found = simstudy.average_effect(
        survival / f"{name}.csv", *roles, covariates.split(), horizon=peer.horizon, treated=treated
    )
    assert abs(found.estimate - peer.grf) < min(peer.grf_se, found.se)
    assert found.se < 1.5 * min(peer.grf_se, peer.survfit_se)


def test_a_numeric_code_that_determines_the_arm_is_a_copy():
    regimen = 1 + TRIAL.treatment + 2 * TRIAL.sex
    assert "copies the treatment" in refusal(TRIAL.assign(regimen=regimen))


def test_a_later_time_on_each_arms_own_scale_is_named_with_it():
    share = RTIME / np.where(TRIAL.treatment, 180, 90)
    assert suspects(TRIAL.assign(stay=RTIME, share=share)) == ["share", "stay"]


def test_dates_as_numbers_are_told_to_be_subtracted():
    entry = np.random.default_rng(0).integers(9000, 12_000, N)
    dated = TRIAL.assign(time=entry + TRIAL.time * (np.arange(N) > 5), diag=entry)
    assert "make the time 'time' minus 'diag'" in refusal(dated)


def test_genotypes_are_not_merged_as_spellings_of_one_level():
    assert "differ only in case" in refusal(TRIAL.assign(snp=np.resize(["AA", "Aa", "aa"], N)))
    alleles = read(TRIAL.assign(snp=np.resize(["AA", "AG", "GG", "aa"], N)))
    assert {"snp=AG", "snp=GG"} < set(alleles.cohort.names)
