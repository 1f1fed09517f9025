"""Load a file and throw it away: `python load_only.py READER FILE [OPTION]`.

`unpacking.try_loading` runs this in a process that it watches. It imports only the one library,
so that it starts quickly.
"""

import os
import sys


def load(reader: str, path: str, option: str = "") -> None:
    """`option` is a workbook's sheet, or the encoding of a statistics package's file."""
    if reader == "workbook":
        from python_calamine import CalamineWorkbook

        book = CalamineWorkbook.from_path(path)
        named = [name for name in book.sheet_names if name.lower() == option.lower()]
        for name in named or book.sheet_names:
            book.get_sheet_by_name(name, load_merged_cells=False)
    elif reader == "parquet":
        import pyarrow.parquet as pq

        pq.ParquetFile(path).read(use_threads=False)
    else:
        import pyreadstat

        stated = {"encoding": option} if option else {}
        read = getattr(pyreadstat, reader)
        read(path, disable_datetime_conversion=True, output_format="dict", **stated)


if __name__ == "__main__":
    too_large = False
    try:
        load(*sys.argv[1:])
    except BaseException as error:  # a damaged file fails again in the caller, which explains it
        too_large = isinstance(error, MemoryError) or "limit exceeded" in str(error)
    os._exit(too_large)
