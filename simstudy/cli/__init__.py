"""The `simstudy` command. Each subcommand imports what it needs, so that --help is instant."""

import argparse
import os
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from simstudy import __version__
from simstudy.errors import FitError, InputError, RunError, one_line, unknown
from simstudy.files import explain
from simstudy.io import options

_RUN = """\
Run a simulation study. Repeating a command does only what is missing.

examples:
  simstudy run study=quick
  simstudy run study=hu2021 replications=10 jobs=8
  simstudy run scenario=hu2021 scenario.n=500,5000 'methods=[cox,aft_bart_np]' out=runs/mine

keys (a comma sweeps):
  study=NAME  scenario=NAME  scenario.SETTING=A,B  methods=[A,B]  method.LABEL.SETTING=A,B
  estimand=median|quantile|rmst|survival  horizon=T  quantile=P  target=individual|average
  metrics=[A,MODULE.FUNCTION]  test_n=N  keep=effects
  replications=N  seed=N  bootstrap=N  target_mcse=E  min_replications=N
  out=FOLDER  jobs=N  scheduler=ADDRESS  time_limit=SECONDS
  dry_run=true  retry_failed=true  replace=true  report=false
"""
_SCORE = """\
Add metrics to a run. They are taken from its kept effects, or else its fits are made again.

example:
  simstudy score runs/mine 'metrics=[calibration_slope,mine.loss]'

keys:
  metrics=[A,MODULE.FUNCTION]  methods=[LABEL,LABEL]  scenario.SETTING=VALUE  jobs=N  replace=true
"""
_SIMULATE = """\
Write one simulated cohort, with each subject's true propensity and effect.

example:
  simstudy simulate scenario=hu2021 scenario.n=5000 seed=1 out=simulated.parquet

keys:
  scenario=NAME  scenario.SETTING=VALUE  seed=N  replication=N  out=FILE.parquet|FILE.csv
  estimand=median|quantile|rmst|survival  horizon=T  quantile=P  replace=true
"""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see `{self.prog} --help`")


def _parsers() -> tuple[argparse.ArgumentParser, dict[str, argparse.ArgumentParser]]:
    parser = _Parser(
        "simstudy",
        description="Benchmark estimators of treatment effects on censored survival data.",
    )
    parser.add_argument("--version", action="version", version=f"simstudy {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")

    def command(
        handler: object, summary: str, text: str = "", configs: bool = True
    ) -> argparse.ArgumentParser:
        sub = commands.add_parser(
            getattr(handler, "__name__", "").lstrip("_"),
            help=summary,
            description=text or summary,
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
        sub.set_defaults(handler=handler)
        if configs:
            sub.add_argument(
                "--config-dir",
                metavar="DIR",
                help="your own study/, scenario/ and method/ files (default: ./configs)",
            )
        return sub

    command(_run, "run a simulation study", _RUN).add_argument(
        "words", nargs="*", metavar="KEY=VALUE"
    )
    sub = command(_score, "add metrics to a run", _SCORE)
    sub.add_argument("run", type=Path, help="a run folder")
    sub.add_argument("words", nargs="*", metavar="KEY=VALUE")
    sub = command(_simulate, "write one simulated cohort", _SIMULATE)
    sub.add_argument("words", nargs="*", metavar="KEY=VALUE")
    options.add_options(command(_analyze, "analyse your own cohort", options.DESCRIPTION))
    sub = command(_list, "list the studies, scenarios, methods, metrics and estimands")
    sub.add_argument("name", nargs="?", help="show this one's settings")
    sub = command(_report, "write a run's page, tables and figures", configs=False)
    sub.add_argument("run", type=Path, help="a run folder, finished or not")
    sub.add_argument("--out", metavar="DIR", help="where to write them (default: RUN/report)")
    sub = command(_status, "show a run's progress, and its failures by cause", configs=False)
    sub.add_argument("run", type=Path, help="a run folder")
    sub = command(_replay, "repeat one fit of a run in the foreground, with its traceback")
    sub.add_argument("run", type=Path, help="a run folder")
    sub.add_argument("--scenario", metavar="ID", help="its scenario_id in the tables")
    sub.add_argument("--replication", metavar="N", type=int, required=True)
    sub.add_argument("--method", metavar="LABEL")
    sub.add_argument("--cohort", metavar="FILE", help="where a scenario's file or files are now")
    return parser, dict(commands.choices)


def _words(arguments: argparse.Namespace) -> list[str]:
    folder = ["--config-dir", arguments.config_dir] if arguments.config_dir else []
    return [*arguments.words, *folder]


def _run(arguments: argparse.Namespace) -> int:
    from simstudy.render.terminal import say
    from simstudy.study.commands import run_study
    from simstudy.study.planning.overrides import read_overrides
    from simstudy.study.storage.manifest import read_manifest
    from simstudy.study.storage.tables import NAMES, read_table
    from simstudy.study.summary import summary_lines

    plan, made = run_study(read_overrides(_words(arguments)))
    if plan.options.dry_run:
        return 0
    summary = read_table(plan.folder, "summary")
    say(*summary_lines(read_manifest(plan.folder), summary), "")
    ok, failed = summary.loc[summary.metric == "bias", ["n_ok", "n_failed"]].sum()
    say(f"{ok + failed:,} fits ({made:,} new), {failed:,} failed.")
    if failed:
        say(f"For the causes: simstudy status {shlex.quote(str(plan.folder))}")
    say(f"Tables in {plan.folder}: " + ", ".join(f"{name}.parquet" for name in NAMES))
    if plan.options.report:
        from simstudy.report import write_report

        sys.stdout.flush()
        try:
            page = write_report(plan.folder)
        except Exception as error:  # the run has succeeded, whatever becomes of its report
            print(
                f"simstudy: the results are stored, but not their report: {one_line(error)}. "
                f"To try again: simstudy report {shlex.quote(str(plan.folder))}",
                file=sys.stderr,
            )
        else:
            say(f"Report: {page}")
    return 0 if ok else 1


def _score(arguments: argparse.Namespace) -> int:
    from simstudy.cli.score import score_lines
    from simstudy.render.terminal import say

    say(*score_lines(arguments.run, arguments.words, arguments.config_dir))
    return 0


def _report(arguments: argparse.Namespace) -> int:
    from simstudy.render.terminal import say
    from simstudy.report import write_report

    say(f"Report: {write_report(arguments.run, arguments.out)}")
    return 0


def _simulate(arguments: argparse.Namespace) -> int:
    outs = [word for word in arguments.words if word.lstrip("+").startswith("out=")]
    if not outs:
        raise InputError("name the file to write, such as out=simulated.parquet")
    from simstudy.render.terminal import say
    from simstudy.study.commands import simulate

    cohort = simulate(*_words(arguments))
    say(
        f"Wrote {len(cohort):,} subjects to {outs[0].partition('=')[2]}: "
        f"{cohort.treatment.mean():.0%} treated, {1 - cohort.event.mean():.0%} censored."
    )
    return 0


def _analyze(arguments: argparse.Namespace) -> int:
    from simstudy.cli.analyze import run

    run(arguments)
    return 0


def _list(arguments: argparse.Namespace) -> int:
    from simstudy.cli.listing import details, overview
    from simstudy.config.catalog import Catalog
    from simstudy.render.terminal import say

    catalog = Catalog.at(arguments.config_dir)
    say(*(details(catalog, arguments.name) if arguments.name else overview(catalog)))
    return 0


def _status(arguments: argparse.Namespace) -> int:
    from simstudy.cli.status import status_lines
    from simstudy.render.terminal import say

    say(*status_lines(arguments.run))
    return 0


def _replay(arguments: argparse.Namespace) -> int:
    import faulthandler
    import traceback

    from simstudy.render.terminal import aligned, say
    from simstudy.study.execution.replay import prepare

    replay = prepare(
        arguments.run,
        arguments.scenario,
        arguments.replication,
        arguments.method,
        arguments.config_dir,
        arguments.cohort,
    )
    if not replay.unchanged:
        say("The method's settings or code have changed since the run; this is the present one.")
    faulthandler.enable(sys.__stderr__ or 2)  # a crash in compiled code gets its traceback too
    try:
        values = replay()
    except Exception:
        traceback.print_exc()
        return 1
    say(*aligned([[name, repr(value)] for name, value in values.items()], left=2))
    return 0


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    parser, commands = _parsers()
    try:
        if not words or words[0].startswith("-"):
            parser.parse_args(words)
            parser.print_help()
            return 0
        if words[0] not in commands:
            raise unknown("command", words[0], commands)
        for word in words[1:] if words[0] in ("run", "score", "simulate") else ():
            flag = word.partition("=")[0]
            if flag.startswith("--") and flag not in ("--config-dir", "--help"):
                raise InputError(
                    f"cannot read {flag}; write key=value, such as seed=2 or dry_run=true, "
                    f"and see `simstudy {words[0]} --help`"
                )
        arguments = commands[words[0]].parse_intermixed_args(words[1:])
        code = arguments.handler(arguments)
        sys.stdout.flush()
        return code
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except (InputError, FitError, RunError, OSError) as error:
        reason = explain(error) if isinstance(error, OSError) else error
        print(f"simstudy: {one_line(reason)}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt as stop:
        print(str(stop) or "Stopped.", file=sys.stderr)
        return 130
