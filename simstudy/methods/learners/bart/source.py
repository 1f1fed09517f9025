"""A random generator in a form that is cheap to hand to a kernel thousands of times."""

from typing import Any, TypeAlias

import numpy as np
from numba.typed import List

from simstudy.compiled import kernel

#: A compiled list whose one item is the generator. Numba converts a bare generator anew at each
#: call, which takes as long as a sweep over a small sample.
Source: TypeAlias = Any


@kernel()
def source_of(rng: np.random.Generator) -> Source:
    """The source shares its state with `rng`."""
    source = List()
    source.append(rng)
    return source
