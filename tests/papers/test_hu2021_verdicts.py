"""The verdicts on Hu et al., from made-up results for which the answer is known."""

from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest

from simstudy.metrics.contrasts import lone
from simstudy.papers.hu2021 import figures, readings, sections, tables
from simstudy.papers.hu2021.claims import FAILS, HOLDS, OPEN, Claim, Finding, FindingPart
from simstudy.papers.hu2021.findings import findings
from simstudy.papers.hu2021.paper import METHODS, Paper
from simstudy.render.page import exhibits
from simstudy.report import build, ranking
from simstudy.report.run import Run
from tests.report_support import (
    PLAIN,
    csv_rows,
    hu_run,
    hu_series,
    individual_run,
    paper_coverage,
    paper_pehe,
)


def paper_of(folder, **options):
    return Paper.of(Run.read(hu_run(folder, **options)))


def verdicts(paper):
    return [finding.verdict() for finding in findings(paper)]


@pytest.fixture(scope="module")
def faithful(tmp_path_factory):
    """The published numbers, and two more methods: one far better and one far worse."""

    def pehe(s, method):
        added = {"stack": 0.01, "aft_bcf": 100 * s["n"]}
        return added.get(method) or paper_pehe(s, method)

    series = hu_series([*METHODS, "aft_bcf", "stack"])
    return paper_of(tmp_path_factory.mktemp("faithful"), pehe=pehe, series=series)


def test_the_published_numbers_satisfy_every_rule_whatever_other_methods_do(faithful):
    assert len(faithful.run.scenarios) == 64
    assert verdicts(faithful) == [HOLDS] * 8


def scaled(factor, when):
    return {"pehe": lambda s, m: paper_pehe(s, m) * (factor if when(s, m) else 1)}


def moved(change, when):
    return {"coverage": lambda s, m: paper_coverage(s, m) + (change if when(s, m) else 0)}


def replaced(**settings):
    """gaph does slightly better at the first value of a setting than at the second."""
    ((key, (hard, easy)),) = settings.items()
    return {
        "pehe": lambda s, m: (
            0.97 * paper_pehe(s | {key: easy}, m)
            if m == "gaph" and s[key] == hard
            else paper_pehe(s, m)
        )
    }


MIDDLE, TAILS = 1.0 * (np.arange(1, 51) == 25), 1.0 * np.isin(np.arange(1, 51), (1, 50))


@pytest.mark.parametrize(
    ("change", "broken", "also"),
    [
        (scaled(0.05, lambda s, m: m == "cox"), (1, "against cox"), []),
        (scaled(0.8, lambda s, m: m == "aft_bart_sp"), (2, "beats AFT-BART-SP"), []),
        (scaled(0.9, lambda s, m: m == "rsf" and s["n"] == 500), (2, "beats the other seven"), []),
        (replaced(censoring=(0.6, 0.2)), (3, "censoring"), [2, 8]),
        (replaced(hazards=("nph", "ph")), (3, "non-proportional hazards"), [2, 8]),
        (replaced(n=(500, 5000)), (3, "the smaller n"), [2]),
        (scaled(0.9, lambda s, m: m == "cox" and s["overlap"] == 5), (4, "errors rise"), []),
        (
            scaled(1.3, lambda s, m: m == "aft_bart_np" and s["overlap"] == 5),
            (4, "the NP variants suffer least"),
            [],
        ),
        (
            scaled(1.5, lambda s, m: m == "rsf" and s["overlap"] == 5),
            (4, "DeepSurv suffers most"),
            [],
        ),
        ({"relative_bias": -0.3}, (4, "small relative bias"), []),
        (moved(-0.1, lambda s, m: s["overlap"] == 2.5), (5, "near 95% at ψ = 1 and 2.5"), []),
        (
            moved(-0.2 * MIDDLE, lambda s, m: s["overlap"] == 5),
            (5, "near 95% in the middle at ψ = 5"),
            [],
        ),
        (moved(0.3 * TAILS, lambda s, m: s["overlap"] == 5), (5, "about 50% in the outermost"), []),
        (moved(0.03, lambda s, m: m == "aft_bart_np"), (6, "coverage rises"), []),
        (moved(0.07 * TAILS, lambda s, m: m == "aft_bart_np"), (6, "most in the tails"), []),
        (scaled(0.7, lambda s, m: s["dependent_censoring"]), (7, "PEHE changes little"), []),
        (moved(-0.1, lambda s, m: s["dependent_censoring"]), (7, "coverage changes little"), []),
        (scaled(0.5, lambda s, m: s["hidden"] != "none"), (8, "hurts every method"), []),
        (
            scaled(2, lambda s, m: m == "rsf" and s["hidden"] != "none"),
            (8, "keeps their order"),
            [],
        ),
    ],
)
def test_each_part_fails_when_its_own_claim_is_made_false(tmp_path, change, broken, also):
    paper = paper_of(tmp_path, count=5, **change)
    found = findings(paper)
    finding = found[broken[0] - 1]
    assert finding.verdict() == FAILS
    assert finding.weakest()[0].name == broken[1]
    assert [part.name for part in finding.parts if finding.verdict(part) != HOLDS] == [broken[1]]
    spared = set(range(1, 9)) - {broken[0], *also}
    assert [found[k - 1].verdict() for k in spared] == [HOLDS] * len(spared)


def test_four_replications_settle_nothing(tmp_path):
    assert verdicts(paper_of(tmp_path, count=4)) == [OPEN] * 8


def test_what_was_not_run_cannot_hold_but_what_was_can_fail(tmp_path):
    series = [(s, m) for s, m in hu_series() if s["n"] == 500 and s["overlap"] == 1]
    paper = paper_of(tmp_path, series=series, **scaled(0.5, lambda s, m: m == "rsf"))
    assert verdicts(paper) == [OPEN, FAILS, OPEN, OPEN, OPEN, OPEN, HOLDS, OPEN]
    assert "of the paper's 64 scenarios" in sections.extension(paper.run).lead[0].text


def test_one_chance_miss_among_many_comparisons_contradicts_nothing():
    def verdict(others):
        claims = [Claim("", lone(z, 1, 1000), "time", above=0) for z in [-2.5, *[9] * others]]
        return Finding("", [FindingPart("", "", claims)], []).verdict()

    assert (verdict(0), verdict(20)) == (FAILS, OPEN)


def test_the_least_favourable_comparison_is_one_that_decides_the_verdict():
    vague, sure = (Claim(*c, "time", 0) for c in [("", lone(-5, 9, 50)), ("", lone(-1, 0.1, 50))])
    assert Finding("", [FindingPart("", "", [vague, sure])], []).weakest()[1] is sure


def test_every_published_cell_meets_our_own(faithful):
    for table, cells in ((1, 192), (2, 120), (3, 192)):
        found = tables.comparisons(faithful, table)
        assert len(found) == cells
        # The made-up noise is 0.5% in one replication.
        assert [c.ours.value for c in found] == pytest.approx(
            [c.published for c in found], rel=0.02
        )


def test_added_methods_are_marked_and_do_not_take_the_papers_place(faithful):
    table = tables.table_1(faithful, 5000)
    assert {row[1] for row in table.rows if any(cell.strong for cell in row[2:])} <= set(METHODS)
    assert "stack †" in {row[1] for row in table.rows} and "† Not from the paper" in table.caption
    first = csv_rows(table)[0]
    assert (first["Method"], float(first["ph, ii mean"])) == (
        "aft_lognormal",
        pytest.approx(4.17, 0.01),
    )
    text, tally, _ = sections.headline(faithful)
    assert "stack † has the smallest" in text and text.endswith("† Not from the paper.")
    assert "aft_bart_np the smallest of the paper's methods" in text
    assert "Among the paper's methods, aft_bart_np" in sections.rankings(faithful)[0].sentence()
    assert "8 hold" in tally


def test_the_page_has_every_exhibit_of_the_paper_and_each_kind_draws(faithful):
    found = exhibits(build.page(faithful.run).sections)
    twins = ["table-1", "table-2", "figure-2", "coverage", "main-relative-bias", "main-regret"]
    twins += ["main-rmse", "table-2-dependent", "figure-2-dependent"]
    assert found.keys() >= {f"hu-{name}-n{n}" for name in twins for n in (500, 5000)}
    assert found.keys() >= {name for finding in findings(faithful) for name in finding.exhibits}
    drawn = ["figure-1", "figure-2-n500", "figure-3", "survival-curves", "coverage-n500"]
    for name in ["headline", "published", "hu-hidden-rmse-n5000", *(f"hu-{n}" for n in drawn)]:
        assert found[name].render(["png"])["png"].startswith(b"\x89PNG")


def test_excess_pehe_is_over_the_best_fit_of_the_same_replication(tmp_path):
    pehe = [[1, 2], [3, 2], [np.nan, 5]]
    run = Run.read(individual_run(tmp_path, [(PLAIN, "a"), (PLAIN, "b")], pehe))
    found = figures.excess_pehe(run)
    assert (found["a"].tolist(), found["b"].tolist()) == ([0, 50], [100, 0, 0])


def test_readings_are_compared_on_the_scenarios_that_they_share(tmp_path, faithful):
    series = [(s, m) for s, m in hu_series(sd=1.0) if (s["n"], s["hazards"]) == (5000, "ph")]
    other = paper_of(tmp_path, series=series, **scaled(20, lambda s, m: m == "rsf"))
    parts, errors = map(csv_rows, readings.tables([faithful, other]))
    ours, theirs = faithful.reading, other.reading
    row = next(row for row in parts if row["Part"] == "against cox")
    assert (row[ours], row[theirs].partition(" (")[0]) == ("holds (9 supported)", FAILS)
    assert "the smaller n" not in {row["Part"] for row in parts}
    row = next(row for row in errors if row["Method"] == "rsf")
    assert float(row[ours]) == pytest.approx(float(row["Published"]), rel=0.01)
    assert float(row[theirs]) == pytest.approx(20 * float(row["Published"]), rel=0.01)


def test_the_papers_methods_are_known_by_their_settings_and_not_their_labels(tmp_path):
    """`cox` labels a forest that is far the best, which would sink the first finding."""
    configs = {"Cox PH": {"method": "cox"}, "cox": {"method": "rsf", "trees": 9}}
    series = hu_series([*METHODS, "Cox PH"])

    def pehe(s, label):
        return 0.01 if label == "cox" else paper_pehe(s, "cox" if label == "Cox PH" else label)

    run = Run.read(hu_run(tmp_path, pehe=pehe, series=series, configs=configs))
    paper = Paper.of(run)
    assert verdicts(paper) == [HOLDS] * 8
    found = exhibits(build.page(run).sections)
    for name in ("ranking", "hu-table-1-n500", "metrics"):
        assert {"cox †", "Cox PH", "rsf"} <= {row["Method"] for row in csv_rows(found[name])}
    assert "cox is labelled Cox PH" in sections.extension(run).lead[0]


def test_a_page_judges_and_ranks_once(faithful, monkeypatch):
    judged, ranked = Mock(wraps=findings), Mock(wraps=ranking._places)
    monkeypatch.setattr(sections.rules, "findings", judged)
    monkeypatch.setattr(ranking, "_places", ranked)
    build.page(replace(faithful.run, ranked={}))
    asked = [(*call.args[1], *call.args[2]) for call in ranked.call_args_list]
    assert judged.call_count == 1 and len(asked) == len(set(asked)) > 64
