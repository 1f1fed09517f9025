"""Figures of the scenarios themselves, from the models that the run stored."""

from typing import Any

import numpy as np
from scipy.special import expit

from simstudy.papers.hu2021 import paper as hu
from simstudy.papers.hu2021.paper import Paper, psi
from simstudy.render import style
from simstudy.render.style import Figure
from simstudy.report import panels
from simstudy.report.run import Run
from simstudy.scenarios.model import read_model
from simstudy.scenarios.population import Population
from simstudy.scenarios.subjects import Subjects
from simstudy.streams import stream

_ARMS = {"control": style.Look(style.ARMS[0], ""), "treated": style.Look(style.ARMS[1], "")}


def subjects(run: Run, scenario: str, count: int) -> Subjects:
    record = run.manifest["scenarios"][scenario]
    model = read_model(run.manifest["models"][record["model"]], record["settings"], record["name"])
    population = Population(model, **record["constants"])
    return population.subjects(stream(0, "figures").random((population.dimension, count)))


def propensities(paper: Paper) -> Figure:
    run = paper.run
    scenarios = {
        overlap: run.where(overlap=overlap).scenarios[0] for overlap in run.levels("overlap")
    }

    def draw(figure: Any) -> None:
        every = panels.grid(figure, len(scenarios), len(scenarios))
        for axes, (overlap, scenario) in zip(every, scenarios.items(), strict=True):
            propensity = expit(subjects(run, scenario, 100_000).logit)
            for weights, colour in zip((1 - propensity, propensity), style.ARMS, strict=True):
                density, edges = np.histogram(propensity, 50, (0, 1), True, weights)
                axes.stairs(density, edges, fill=True, color=colour, alpha=0.25)
                axes.stairs(density, edges, color=colour)
            strength = dict(zip(hu.OVERLAP, ("Strong", "Moderate", "Weak"), strict=True))[overlap]
            axes.set(
                title=f"{strength} overlap, {psi(overlap)}", xlabel="True propensity", xlim=(0, 1)
            )
        every[0].set_ylabel("Density")
        style.legend(figure, _ARMS, line=True)

    title, width = "Figure 1: the true propensity by arm", 1.2 + 2 * len(scenarios)
    return Figure("hu-figure-1", title, draw, "In 100,000 simulated subjects.", 2.3, width)


def survival_curves(paper: Paper) -> Figure:
    run = paper.run
    cases = {
        f"Setting {setting}, {hazards}": found.scenarios[0]
        for hazards in hu.HAZARDS
        for setting in hu.HETEROGENEITY
        if (found := run.where(heterogeneity=setting, hazards=hazards)).scenarios
    }
    columns = panels.balanced(len(cases), 4)

    def draw(figure: Any) -> None:
        for k, (axes, title) in enumerate(
            zip(panels.grid(figure, len(cases), columns), cases, strict=True)
        ):
            arms = subjects(run, cases[title], 1000).outcome
            times = np.linspace(0, max(np.median(arm.quantile(0.99)) for arm in arms) * 1.2, 80)
            for arm, colour in zip(arms, style.ARMS, strict=True):
                curves = arm.survival(times)
                axes.plot(times, curves[:20].T, color=colour, linewidth=0.3, alpha=0.45)
                axes.plot(times, curves.mean(axis=0), color=colour, linewidth=1.8, zorder=3)
            axes.set(title=title, xlim=(0, times[-1]), ylim=(0, 1.02), yticks=[0, 0.5, 1])
            axes.tick_params(labelleft=k % columns == 0)
            panels.few_ticks(axes.xaxis)
        figure.supxlabel("Time")
        figure.supylabel("Survival")
        style.legend(figure, _ARMS, line=True)

    caption = "Thin lines are 20 subjects under each treatment; thick lines are means over 1,000."
    size = 0.6 + 1.5 * -(-len(cases) // columns), min(style.WIDTH, 1 + 2.2 * columns)
    return Figure("hu-survival-curves", "The true survival curves", draw, caption, *size)
