"""Write files without losing any, and say what the system objected to."""

import errno
import itertools
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from simstudy.errors import one_line

_REMEDIES = {
    (errno.ENOSPC, errno.EDQUOT, errno.EFBIG): "check the free space and your quota on that disk",
    (errno.EMFILE, errno.ENFILE): "raise the limit with `ulimit -n`, or run fewer jobs=",
    (errno.ENOMEM, errno.EAGAIN): "the machine is out of memory or processes; run fewer jobs=",
    (errno.EACCES, errno.EPERM, errno.EROFS): "check the permissions",
    (errno.ENOLCK, errno.ENOSYS): "choose a file system with working locks",
}


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a path to write to; it takes the place of `path` if the block ends without error.

    So a reader, or a crash, finds either the old file or the whole new one.
    """
    # Absolute, because pyarrow takes a relative path with a colon for a URI.
    draft = path.absolute().with_name(f".draft-{path.name}")
    try:
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        os.replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def set_aside(path: Path) -> Path:
    """Rename a file that is about to be replaced to NAME.kept-N, and return that path."""
    names = (path.with_name(f"{path.name}.kept-{number}") for number in itertools.count(1))
    return path.rename(next(name for name in names if not os.path.lexists(name)))


def explain(error: OSError) -> str:
    """The system's reason, and the remedy for that reason where there is one."""
    reason = os.strerror(error.errno) if error.errno else one_line(error)
    reason += f" ({error.filename})" if error.filename else ""
    return "; ".join([reason, *(text for codes, text in _REMEDIES.items() if error.errno in codes)])
