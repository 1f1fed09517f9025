"""Random streams that depend on a key and on nothing else."""

import hashlib
import json

import numpy as np


def digest(*key: object) -> str:
    """A hash of JSON-like values that is the same in every process and on every machine."""
    return hashlib.sha256(json.dumps(key, sort_keys=True).encode()).hexdigest()[:32]


def stream(*key: object) -> np.random.Generator:
    return np.random.Generator(np.random.SFC64(int(digest(*key), 16)))
