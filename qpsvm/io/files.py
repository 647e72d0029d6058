"""Reading and writing whole files, within stated limits and without leaving half of one."""

from __future__ import annotations

import bz2
import gzip
import os
import re
import shutil
import uuid
import zipfile
import zlib
from pathlib import Path
from typing import Any

MOST_BYTES = 2**31  # of one file, unpacked
MOST_FEATURES = 2**25  # the widest public LIBSVM sets have about 30 million

_OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open}


def refuse_if_large(path: Path, size: int) -> None:
    if size > MOST_BYTES:
        raise ValueError(f"{path} holds more than the limit of {MOST_BYTES // 2**30} GiB")


def refuse_if_large_unzipped(path: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        refuse_if_large(path, sum(member.file_size for member in archive.infolist()))


def read_text(path: Path, encoding: str | None = None) -> str:
    """Return a file's text with plain line ends, unpacking .gz and .bz2."""
    refuse_if_large(path, path.stat().st_size)
    opener, pieces, size = _OPENERS.get(path.suffix.lower(), open), [], 0
    try:
        with opener(path, "rt", encoding=encoding or "utf-8") as file:
            while piece := file.read(2**24):
                pieces.append(piece)
                refuse_if_large(path, size := size + len(piece))
    except UnicodeError:
        raise ValueError(
            f"{path} is not {encoding or 'UTF-8'} text. Save it as UTF-8, or name its encoding, "
            "as in --encoding cp1252 or --encoding utf-16."
        ) from None
    except LookupError:
        raise ValueError(f"unknown encoding {encoding!r}") from None
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise ValueError(f"{path} is damaged: {error}") from None
    return "".join(pieces).removeprefix("\ufeff")


def split_array_names(source: str) -> tuple[str, list[str]]:
    """Return the file and the arrays' names in "data.mat:Xval,yval". Most sources have none."""
    named = re.fullmatch(r"(?i)(.+\.(?:mat|npz)):(\w+(?:,\w+)?)", source)
    return (named[1], named[2].split(",")) if named else (source, [])


def check_writable(path: Path, *inputs: str | Path | None) -> None:
    """Refuse a destination before any work is done for it."""
    files = [Path(split_array_names(str(other))[0]) for other in inputs if other]
    if path.resolve() in [file.resolve() for file in files if file.exists()]:
        raise ValueError(f"writing {path} would overwrite an input; give another name")
    if path.is_dir():
        raise ValueError(f"{path} is a folder; give a file name")
    if not path.parent.is_dir():
        raise ValueError(f"cannot write {path}: the folder {path.parent} does not exist")


def write_atomically(path: Path, text: str) -> None:
    """Replace the file in one step, so that a crash leaves the old one or the new one."""
    check_writable(path)
    if path.exists() and not path.is_file():  # a pipe or a device must not be replaced
        path.write_text(text, encoding="utf-8")
        return
    path = path.resolve()
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex}")
    opener = _OPENERS.get(path.suffix.lower(), open)
    try:
        if path.exists():  # the old file may be private, so the draft is from the start
            draft.touch(mode=0o600)
        with opener(draft, "wt", encoding="utf-8", newline="\n") as file:
            file.write(text)
        with open(draft, "rb+") as written:
            os.fsync(written.fileno())
        if path.exists():
            shutil.copymode(path, draft)
        os.replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)
