from dataclasses import dataclass

import pytest

import simstudy
from docs import reference
from docs.reference import Entry


@pytest.mark.parametrize("part", reference.PUBLIC)
def test_every_public_docstring_documents_exactly_its_parameters(part):
    assert [fault for entry in reference.entries(part) for fault in entry.faults()] == []


def test_the_reference_has_all_that_the_package_exports():
    described = [entry.value for part in reference.PUBLIC for entry in reference.entries(part)]
    assert [name for name in simstudy.__all__ if getattr(simstudy, name) not in described] == []


def draw(n, rng, *, shape=2.0, **settings):
    """Draw a ``cohort``.

    Parameters
    ----------
    n, seed : int
        Two
        lines.
    **settings
        The rest.

    Returns
    -------
    DataFrame
        The cohort.
    """


def test_a_missing_and_a_stale_parameter_are_found():
    assert list(Entry("draw", draw).faults()) == [
        "draw does not document rng, shape",
        "draw has no parameter seed",
    ]


def test_a_missing_docstring_is_found_unless_the_base_class_has_the_member():
    class Base:
        def fit(self):
            """Fit."""

    @dataclass
    class Bare(Base):
        size: int

        def fit(self): ...

        @property
        def width(self): ...

    entry = Entry("Bare", Bare)
    faults = [fault for item in (entry, *entry.members()) for fault in item.faults()]
    assert faults == ["Bare has no docstring", "Bare.width has no docstring"]


def test_a_docstring_becomes_markdown():
    assert Entry("mine.draw", draw).markdown().split("\n\n") == [
        "### `mine.draw`",
        "```python\ndraw(n, rng, *, shape=2.0, **settings)\n```",
        "Draw a `cohort`.",
        "**Parameters**",
        "- `n, seed` (int): Two lines.\n- `**settings`: The rest.",
        "**Returns**",
        "- DataFrame: The cohort.",
    ]


def test_check_fails_on_a_stale_page_and_leaves_it(tmp_path, monkeypatch, capsys):
    page = tmp_path / "api.md"
    monkeypatch.setattr(reference, "PAGE", page)
    page.write_text("stale")
    assert reference.main(["--check"]) == 1 and "out of date" in capsys.readouterr().err
    assert page.read_text() == "stale"
    assert reference.main([]) == reference.main(["--check"]) == 0
    # An address or a path in a default would make the page differ between machines.
    text = page.read_text(encoding="utf-8")
    assert "### `simstudy.run`" in text and " at 0x" not in text
