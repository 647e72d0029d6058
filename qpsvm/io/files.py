"""Reading whole files, within stated limits."""

from __future__ import annotations

import gzip
import re
import zipfile
import zlib
from pathlib import Path

from qpsvm.reporting.output_files import OPENERS, FileKind, check_destination

MOST_BYTES = 2**31  # of one file, unpacked
MOST_FEATURES = 2**25  # the widest public LIBSVM sets have about 30 million


def refuse_if_large(path: Path, size: int, limit: int | None = None) -> None:
    if size > (limit := min(limit or MOST_BYTES, MOST_BYTES)):
        words = f"{limit / 2**30:.2g} GiB" if limit >= 2**30 else f"{limit / 2**20:.3g} MiB"
        raise ValueError(f"{path} holds more than the limit of {words}")


def refuse_if_large_unzipped(path: Path, limit: int | None = None) -> None:
    with zipfile.ZipFile(path) as archive:
        refuse_if_large(path, sum(member.file_size for member in archive.infolist()), limit)


def read_text(path: Path, encoding: str | None = None, limit: int | None = None) -> str:
    """Return a file's text with plain line ends, unpacking .gz and .bz2."""
    refuse_if_large(path, path.stat().st_size, limit)
    opener, pieces, size = OPENERS.get(path.suffix.lower(), open), [], 0
    try:
        with opener(path, "rt", encoding=encoding or "utf-8") as file:
            while piece := file.read(2**24):
                pieces.append(piece)
                refuse_if_large(path, size := size + len(piece), limit)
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


def check_writable(path: Path, kind: FileKind, *others: str | Path | None) -> None:
    """Refuse a destination before any work is done. `others` are the command's inputs."""
    files = [Path(split_array_names(str(other))[0]).expanduser() for other in others if other]
    if path.resolve() in [file.resolve() for file in files if file.exists()]:
        raise ValueError(f"writing {path} would overwrite an input; give another name")
    check_destination(path, kind)
