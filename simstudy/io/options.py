"""The options of `simstudy analyze`. It imports nothing heavy, so that --help is instant."""

import argparse
from pathlib import Path

DESCRIPTION = """\
Analyse your own cohort: balance, overlap, the average effect, individual effects and subgroups.
Prints the main estimate, and writes an HTML report and each subject's effect.

example:
  simstudy analyze cohort.csv --time days --event died --treatment drug
"""
#: Options that take several values, and what each says of the table.
LISTS = {
    "covariates": "the columns to adjust for (default: all others but identifiers and dates)",
    "exclude": "columns that are no covariates",
    "factors": "columns whose numbers are the codes of levels",
    "id": "columns that identify a subject; effects.csv repeats them",
    "independent": "columns that may repeat, as a litter does: their rows count as independent",
    "treated": "the levels that count as treated",
    "control": "the levels that count as control",
    "event_level": "the levels that count as an event",
    "censored_level": "the levels that count as censored, where a status has more than two",
    "missing": "further spellings of a missing value, such as 999",
}


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, help="CSV, TSV, Parquet, Excel, Stata, SAS or SPSS")
    parser.add_argument("--out", metavar="DIR", type=Path, help="default: ./NAME-analysis")
    parser.add_argument("--predict", metavar="FILE", type=Path, help="new subjects to predict for")

    add = parser.add_argument_group("the table").add_argument
    add("--time", metavar="COLUMN", default="time", help="the time to the event or to censoring")
    add("--event", metavar="COLUMN", default="event", help="whether the event happened")
    add("--treatment", metavar="COLUMN", default="treatment", help="the arm")
    for name, text in LISTS.items():
        kind = "LEVEL" if "levels that" in text or name == "missing" else "COLUMN"
        add(f"--{name.replace('_', '-')}", metavar=kind, nargs="+", action="extend", help=text)
    add("--drop-invalid", action="store_true", help="leave out rows without a time, event or arm")
    add("--decimal", metavar="MARK", help="the decimal mark, . or ,")
    add("--sheet", metavar="NAME", help="of a workbook")
    add("--encoding", metavar="NAME", help="if not UTF-8, UTF-16 or Windows-1252")

    add = parser.add_argument_group("the question").add_argument
    add("--estimand", metavar="NAME", help="rmst (default), survival, median or quantile")
    add("--horizon", metavar="T", type=float, help="default: where a tenth of each arm is left")
    add("--quantile", metavar="P", type=float)
    add("--method", metavar="NAME", help="any of `simstudy list`")
    add("--set", metavar="KEY=VALUE", action="append", help="a setting of the method")
    add("--resamples", metavar="N", type=int, default=200, help="for intervals (default: 200)")
    add("--seed", metavar="N", type=int, default=1)
