"""Refuse a small file that would fill the memory once it is unpacked.

Compression, shared strings and a stray cell far from the table all let a file grow without bound.
Where its own metadata cannot settle the size, it is first loaded in a process that can be stopped.
"""

import subprocess
import sys
import zipfile
from contextlib import suppress
from pathlib import Path

import psutil

from simstudy.errors import InputError
from simstudy.io.layout import MAX_CELLS, check_size

MAX_UNPACKED = 40 * MAX_CELLS


def fits(size: int) -> bool:
    return size <= MAX_UNPACKED


def _too_large(hint: str = "") -> InputError:
    return InputError(f"unpacked, it is over the limit of {MAX_UNPACKED // 10**6:,} MB{hint}")


def try_loading(reader: str, path: Path, option: str | None = None, hint: str = "") -> None:
    """Stop unless `load_only.load` stays within the limit."""
    script = Path(__file__).with_name("load_only.py")
    command = [sys.executable, "-P", str(script), reader, str(path.absolute()), option or ""]
    quiet = subprocess.DEVNULL
    with subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet) as process:
        try:
            while process.returncode is None and fits(_resident(process.pid)):
                with suppress(subprocess.TimeoutExpired):
                    process.wait(0.01)
        finally:
            process.kill()
    # A library that is refused its memory at once ends the process itself.
    if process.returncode:
        raise _too_large(hint)


def _resident(pid: int) -> int:
    try:
        process = psutil.Process(pid)
        # On Windows, a virtual environment's python.exe only launches the real one.
        family = [process, *process.children()] if psutil.WINDOWS else [process]
        return sum(member.memory_info().rss for member in family)
    except psutil.NoSuchProcess:
        return 0


def check_workbook(path: Path, sheet: str | None) -> None:
    if zipfile.is_zipfile(path):
        # An .xls can pass for an archive by holding one.
        with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
            if not fits(sum(member.file_size for member in archive.infolist())):
                raise _too_large()
    try_loading("workbook", path, sheet, "; delete any stray cell far below or beside the table")


def check_parquet(path: Path) -> None:
    """By the metadata where it can: that takes a millisecond, and a trial load 0.15 s or more."""
    import pyarrow.compute as pc
    import pyarrow.parquet as pq

    metadata = pq.read_metadata(path)
    check_size(metadata.num_rows, metadata.num_columns)
    groups = [metadata.row_group(k) for k in range(metadata.num_row_groups)]
    size, shared, doubtful = 0, [], False
    for j in range(metadata.num_columns):
        column, chunks = metadata.schema.column(j), [group.column(j) for group in groups]
        # A column of lists has more values than rows, and a run of equal ones takes no room.
        values = sum(chunk.num_values for chunk in chunks)
        stored = sum(chunk.total_uncompressed_size for chunk in chunks)
        size += max(stored, values * max(column.length, 8))
        if column.physical_type == "BYTE_ARRAY":
            encodings = " ".join({name for chunk in chunks for name in chunk.encodings})
            if "DELTA" in encodings or column.path != column.name:
                doubtful = True
            elif "DICTIONARY" in encodings:
                shared.append(column.path)
    if shared and fits(size):
        # Each distinct text is stored once, so it can be measured without being repeated.
        with pq.ParquetFile(path, read_dictionary=shared) as file:
            for column in file.read(shared).columns:
                for chunk in column.chunks:
                    if hasattr(chunk, "dictionary"):
                        lengths = pc.binary_length(chunk.dictionary).take(chunk.indices)
                        size += pc.sum(lengths).as_py() or 0
                    else:
                        size += chunk.nbytes
    if not fits(size):
        raise _too_large()
    if doubtful:
        try_loading("parquet", path)
