"""effects.bin: the subjects' estimated and true effects, for a run with `keep=effects`.

The file is a sequence of records, each a header and an array. Records are only ever appended, so
a crash can cut short none but the last, and a reader steps over whatever is damaged. A database
would fill its pages only in part, and take up to twice the room.
"""

import mmap
import os
import struct
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import IO, Any

import numpy as np

from simstudy.cohort import Floats
from simstudy.files import replacing
from simstudy.metrics.scoring import Kept
from simstudy.streams import digest
from simstudy.study.outcome import Finished
from simstudy.study.storage.manifest import Manifest

FILE = "effects.bin"
_MARK = b"\x93EFF"
#: The mark, the CRC-32 of all that follows it, the key, the replication, and the array's rows,
#: columns and bytes for each value.
_HEADER = struct.Struct("<4sI8sIBIB")
_CHECKED = 8


def _records(data: mmap.mmap) -> Iterator[tuple[bytes, int, int, int]]:
    """The key, the replication, the start and the end of each record."""
    at = data.find(_MARK, 0)
    while 0 <= at <= len(data) - _HEADER.size:
        _, crc, key, replication, rows, n, size = _HEADER.unpack_from(data, at)
        end = at + _HEADER.size + rows * n * size
        # A record that another follows has its length right, and is checked when it is read.
        whole = end <= len(data) and (
            data[end : end + len(_MARK)] == _MARK or zlib.crc32(data[at + _CHECKED : end]) == crc
        )
        if whole:
            yield key, replication, at, end
        at = data.find(_MARK, end if whole else at + 1)


def _keys(manifest: Manifest) -> dict[int, tuple[bytes, bytes]]:
    """For each series, the keys of its estimates and of the truth, which its methods share.

    They name all that the arrays depend on, so those of another run or version are never found.
    """

    def key(*what: object) -> bytes:
        return bytes.fromhex(digest(manifest["seed"], manifest.get("test_n"), *what)[:16])

    scenarios = manifest["scenarios"]
    return {
        item["id"]: (key(item["id"]), key(item["scenario"], scenarios[item["scenario"]]["law"]))
        for item in manifest["series"]
    }


class KeptEffects:
    """The kept effects of the series that a manifest lists. Only a folder's writer may add."""

    def __init__(self, folder: Path, manifest: Manifest) -> None:
        self._path, self._keys = folder / FILE, _keys(manifest)
        self._file: IO[bytes] | None = None

    def close(self) -> None:
        if self._file:
            self._file.close()
        self._file = None
        vars(self).pop("_index", None)

    def _reader(self) -> IO[bytes]:
        self._file = self._file or self._path.open("rb", buffering=0)
        return self._file

    def _mapped(self) -> mmap.mmap:
        return mmap.mmap(self._reader().fileno(), 0, access=mmap.ACCESS_READ)

    @cached_property
    def _index(self) -> dict[bytes, dict[int, tuple[int, int]]]:
        """Where the latest record of each key and replication lies."""
        index: dict[bytes, dict[int, tuple[int, int]]] = defaultdict(dict)
        if self._path.exists() and self._path.stat().st_size:
            with self._mapped() as data:
                for key, replication, start, end in _records(data):
                    index[key][replication] = start, end
        return index

    def _array(self, key: bytes, replication: int) -> Floats | None:
        if not (place := self._index[key].get(replication)):
            return None
        file = self._reader()
        file.seek(place[0])
        record = file.read(place[1] - place[0])
        _, crc, _, _, rows, n, size = _HEADER.unpack_from(record)
        if zlib.crc32(record[_CHECKED:]) != crc:
            return None
        return np.frombuffer(record, f"<f{size}", offset=_HEADER.size).reshape(rows, n)

    def read(self, series: int, fit: Mapping[str, Any]) -> Kept | None:
        """The effects behind a good fit's row; None if they are absent, damaged or another's."""
        effects, truth = (self._array(key, fit["replication"]) for key in self._keys[series])
        if effects is None or truth is None:
            return None
        # The row may have come from another machine's tables.
        gap = abs(effects[0].mean(dtype=np.float64) - fit["estimate"])
        return Kept(effects, truth) if gap <= 2e-6 * np.abs(effects[0]).max() + 1e-12 else None

    def add(self, fits: Iterable[Finished]) -> None:
        """Append what these fits have kept, and see it onto the disk."""
        new: dict[tuple[bytes, int], Floats] = {}
        for series, replication, fit in fits:
            for key, array in zip(self._keys[series], fit.kept or (), strict=False):
                stored = self._array(key, replication)
                if stored is None or not np.array_equal(stored, array):
                    new[key, replication] = array
        if not new:
            return
        with self._path.open("ab") as file:
            for (key, replication), array in new.items():
                fields = key, replication, *array.shape, array.itemsize
                values = array.astype(f"<f{array.itemsize}", copy=False).tobytes()
                crc = zlib.crc32(values, zlib.crc32(_HEADER.pack(_MARK, 0, *fields)[_CHECKED:]))
                start = file.tell()
                file.write(_HEADER.pack(_MARK, crc, *fields) + values)
                self._index[key][replication] = start, file.tell()
            file.flush()
            os.fsync(file.fileno())

    def discard(self, before: Manifest) -> None:
        """Drop the records that only series of `before` used. Every other byte stays."""
        used = {key for pair in self._keys.values() for key in pair}
        gone = {key for pair in _keys(before).values() for key in pair} - used
        if not any(self._index[key] for key in gone):
            return
        with replacing(self._path) as draft:
            with self._mapped() as data, memoryview(data) as view, draft.open("wb") as file:
                at = 0
                for key, _, start, end in _records(data):
                    if key in gone:
                        file.write(view[at:start])
                        at = end
                file.write(view[at:])
            self.close()
