"""A progress bar with the time left; where there is no terminal, a line now and then."""

import time
from collections.abc import Callable

from rich import progress
from rich.console import Console

from simstudy.study.outcome import Finished
from simstudy.study.planning.plan import Plan

_LINE_SECONDS = 15.0
_TARGETS = {"individual": "individual effects", "average": "the average effect"}


def target_line(plan: Plan) -> str:
    """What is estimated, and the bootstrap that can make each fit hundreds of times slower."""
    line = f"Target: {_TARGETS[plan.target]} (target={plan.target})."
    if plan.resamples:
        line += (
            f" A method with no formula for its standard error repeats each fit on "
            f"{plan.resamples:,} bootstrap resamples; bootstrap=0 leaves that out."
        )
    return line


def resampled(fit: Finished) -> bool:
    return "failed_resamples" in fit.outcome.values


def duration(seconds: float) -> str:
    for size, unit in ((86400, "days"), (3600, "h"), (60, "min")):
        if seconds >= 2 * size:
            return f"{seconds / size:.1f} {unit}"
    return f"{seconds:.0f} s" if seconds >= 10 else f"{seconds:.2g} s"


class Progress:
    def __init__(self, plan: Plan, workers: Callable[[], int]) -> None:
        self._plan, self._resampled = plan, False
        self.done = self.failed = self.total = 0
        self._workers, self._fitting, self._warm_up = workers, 0.0, 0.0
        self._console = Console(stderr=True, highlight=False)
        self._bar = progress.Progress(
            progress.BarColumn(), "{task.description}", console=self._console, transient=True
        )
        self._task = self._bar.add_task("")
        self._live = self._console.is_terminal or self._console.is_jupyter
        self._start = self._shown = time.monotonic()

    def expect(self, fits: int) -> None:
        self.total += fits
        if self._live:
            self._bar.start()
        self.advance(None)

    def advance(self, fit: Finished | None) -> None:
        now = time.monotonic()
        if fit:
            self.done += 1
            self.failed += fit.outcome.status != "ok"
            self._resampled |= resampled(fit)
            self._warm_up += fit.outcome.warm_up
            self._fitting += fit.outcome.seconds if fit.outcome.seconds > 0 else 0.0
        elapsed = now - self._start
        # A log gets fewer lines as a run goes on.
        if now - self._shown < (0.1 if self._live else min(_LINE_SECONDS + elapsed / 20, 600)):
            return
        self._shown = now
        text = f"{self.done:,} of {self.total:,} fits, {self.failed:,} failed"
        if not (workers := self._workers()):
            text += ", waiting for workers"
        elif self.done:
            # Work goes round the scenarios, so the mean so far is a fair guide to the rest.
            # Importing and compiling will not be repeated.
            spent = max(elapsed - self._warm_up / workers, self._fitting / workers)
            text += f", about {duration(spent * (self.total / self.done - 1))} left"
        text += f"; {_TARGETS[self._plan.target]}"
        text += f", with {self._plan.resamples:,} resamples" if self._resampled else ""
        self._bar.update(self._task, completed=self.done, total=self.total, description=text)
        if not self._live:
            self._console.print(text)

    def close(self) -> None:
        if self._live:
            self._bar.stop()
