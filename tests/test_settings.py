"""Converted settings enter fingerprints, so their types matter as much as their values."""

import typing
from collections.abc import Callable
from typing import Annotated, Literal

import numpy as np
import pytest

from simstudy.errors import InputError
from simstudy.settings import Count, Probability, Range, convert


@pytest.mark.parametrize(
    ("annotation", "given", "expected"),
    [
        (Count, 1e3, 1000),
        (Count, np.int64(3), 3),
        (float, 3, 3.0),
        (int | Literal["sqrt"], 3.0, 3),
        (Annotated[int | None, Range(1)], None, None),
        (tuple[int, ...], 5, (5,)),
        (tuple[int], [1, 2.0], (1, 2)),
        (tuple[float, str], [1, "a"], (1.0, "a")),
        (list[float], (), []),
        (typing.List, (1, "a"), [1, "a"]),  # noqa: UP006
        (Callable, len, len),
    ],
)
def test_a_value_takes_the_annotated_type(annotation, given, expected):
    assert repr(convert(annotation, given, "trees")) == repr(expected)


@pytest.mark.parametrize(
    ("annotation", "given", "message"),
    [
        (int, True, "a whole number, not True"),
        (int, "5", "a whole number, not '5'; drop the quotes"),
        (float, float("nan"), "a number, not nan"),
        (Probability, 1, "above 0 and below 1, not 1.0"),
        (Annotated[int | None, Range(1)], 0, "at least 1, not 0"),
        (tuple[float, float], [1, 2, 3], "a list of 2 values, not [1, 2, 3]"),
    ],
)
def test_a_wrong_value_is_refused_by_name(annotation, given, message):
    with pytest.raises(InputError) as raised:
        convert(annotation, given, "trees")
    assert str(raised.value) == f"trees must be {message}"
