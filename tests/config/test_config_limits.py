"""What a config includes is read like the config itself, and a wide model is taken in parts."""

import numpy as np
import pytest

from simstudy.config.catalog import Catalog
from simstudy.errors import InputError
from simstudy.estimands import Estimand
from simstudy.scenarios import population
from simstudy.scenarios.model import read_model
from simstudy.scenarios.scenario import Template


def load(tmp_path, **files):
    folder = tmp_path / "it's 100% ${mine}, (a=b)"
    for name, text in files.items():
        path = folder / "scenario" / f"{name.replace('__', '/')}.yaml"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return Catalog.at(folder).load("scenario", "top")


def aliases(levels):
    lines = (f"a{k + 1}: &a{k + 1} [{', '.join([f'*a{k}'] * 9)}]" for k in range(levels))
    return "\n".join(["a0: &a0 x", *lines])


@pytest.mark.parametrize(
    "item", ["parts/bomb", "parts/bomb.yaml", "/scenario/parts/bomb@x", "optional parts: [bomb]"]
)
def test_an_alias_bomb_is_refused_however_it_is_included(tmp_path, item):
    top = f"defaults:\n- {item}\n- _self_"
    assert "['x', 'x'," in str(load(tmp_path, top=top, parts__bomb=aliases(1)))
    with pytest.raises(InputError, match=r"bomb\.yaml: it is over the limit of 50,000 values"):
        load(tmp_path, top=top, parts__bomb=aliases(12))


def test_aliases_of_a_long_text_are_refused(tmp_path):
    with pytest.raises(InputError, match="10,000,000 characters"):
        load(tmp_path, top=aliases(4).replace(" x", " " + "x" * 10_000))


def test_includes_that_double_at_each_step_are_refused(tmp_path):
    files = {f"f{k}": f"defaults: [f{k + 1}@a, f{k + 1}@b]" for k in range(40)}
    with pytest.raises(InputError, match="over the limit of 200 files"):
        load(tmp_path, top="defaults: [f0]", f40="x: 1", **files)


def test_a_config_that_includes_itself_is_refused(tmp_path):
    with pytest.raises(InputError, match="includes itself"):
        load(tmp_path, top="defaults: [other]", other="defaults: [top]")


def test_an_included_file_is_read_like_any_other(tmp_path, monkeypatch):
    monkeypatch.setenv("PRIVATE", "{secret: 1}")
    base = (
        "defaults: [hu2021, _self_]\ngain: -.5\nnote: ${n}\nextra: ${oc.create:${oc.env:PRIVATE}}"
    )
    config = load(tmp_path, top="defaults: [base, _self_]\nn: 7\nextra: {a: 1}", base=base)
    changes = {"gain": -0.5, "note": "${n}", "n": 7, "extra": {"a": 1}}
    assert config == Catalog().load("scenario", "hu2021") | changes


MODEL = {
    "covariates": {f"x{k}": "normal(0, 1)" for k in range(6)},
    "define": {"risk": "x1 + 0.5*x3 + uniform(0, 1)"},
    "treatment": {"logit": "x2", "share": 0.3},
    "outcome": {"family": "lognormal", "meanlog": "0.3*risk + 0.5*z", "sdlog": 1},
    "censoring": {"family": "exponential", "rate": "exp(0.2*x0)", "share": 0.4},
}


def test_taking_the_points_in_parts_changes_no_number(monkeypatch):
    model, median = read_model(MODEL, {}, "model"), Estimand("quantile", 0.5)
    whole = population.calibrate(model)
    truth = whole.average_effect(median)
    # E exp(0.3 risk), from the normal and the uniform generating functions.
    exact = np.expm1(0.5) * np.exp(0.09 * 1.25 / 2) * np.expm1(0.3) / 0.3
    assert truth == pytest.approx(exact, rel=1e-4)
    monkeypatch.setattr(population, "_PART_VALUES", 1 << 16)
    assert population._part(model) == 8192
    parted = population.calibrate(model)
    assert (parted.constants, parted.average_effect(median)) == (whole.constants, truth)


def test_random_draws_count_towards_the_size_of_a_cohort():
    model = MODEL | {"define": {"risk": "+".join(["normal(0, 1)"] * 100)}}
    template = Template.of(Catalog(), {"model": model, "n": 10_000_000})
    with pytest.raises(InputError, match="random draws is over 500,000,000"):
        template.visible(template.settings({}))
