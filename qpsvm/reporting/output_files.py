"""Writing a file: in one step, and never over anything that qpsvm did not write."""

from __future__ import annotations

import bz2
import gzip
import hashlib
import os
import re
import shutil
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open}
FIGURE_METADATA = {
    ".png": {"Software": "qpsvm"},
    ".pdf": {"Creator": "qpsvm", "CreationDate": None},
    ".svg": {"Creator": "qpsvm"},
}
_MOST_READ = 2**26  # bytes in which to look for a mark


class FileKind(NamedTuple):
    """A kind of file that we write, with a regular expression that only such a file matches.

    Some formats have no room for a mark. The hash of such a file is noted in the user's cache.
    """

    name: str
    mark: bytes | None = None


MODEL_FILE = FileKind("a model file of qpsvm's", rb'\A\s*\{\s*"format": "qpsvm-model"')
UNMARKED = FileKind("as qpsvm last wrote it")  # predictions, and LIBSVM's model and range files
MODEL_FILES = {"qpsvm": MODEL_FILE, "libsvm": UNMARKED}
FIGURE = FileKind("a figure of qpsvm's", rb"Software\x00qpsvm|/Creator \(qpsvm\)|<dc:title>qpsvm<")
BUNDLE = FileKind("a study's bundle", rb"(?s)\APK.{28}README\.md.*?data\.json.*?results/study")
QP_FILE = FileKind("a QP of qpsvm's", rb"\A(NAME svm\n|MATLAB 5\.0 MAT-file from qpsvm)")


def check_destination(path: Path, kind: FileKind | None) -> None:
    """Refuse a place that cannot be written to, or that holds a file of another kind."""
    if path.is_dir():
        raise ValueError(f"{path} is a folder; give a file name")
    if not path.parent.is_dir():
        raise ValueError(f"cannot write {path}: the folder {path.parent} does not exist")
    if kind is None or not path.is_file() or path.stat().st_size == 0:
        return
    opener = OPENERS.get(path.suffix.lower(), open)
    with suppress(OSError, EOFError, zlib.error), opener(path, "rb") as file:
        if kind.mark is None and _note_of(path).is_file():
            return
        if kind.mark is not None and re.search(kind.mark, file.read(_MOST_READ)):
            return
    raise ValueError(
        f"{path} exists and is not {kind.name}, so it is left as it is. "
        "Give another name, or delete it."
    )


def _note_of(path: Path) -> Path:
    """Return the empty file whose presence says that we wrote this content to this place."""
    from platformdirs import user_cache_path

    digest = hashlib.sha256(os.fsencode(path.resolve()) + path.read_bytes()).hexdigest()
    return user_cache_path("qpsvm") / "written" / digest


@contextmanager
def replacing(path: Path, kind: FileKind | None) -> Iterator[Path]:
    """Yield a draft to write, which then takes the file's place. A failure leaves the old file.

    With no `kind`, the caller has made sure that the old file is ours.
    """
    check_destination(path, None)
    if path.exists() and not path.is_file():  # a pipe or a device must not be replaced
        yield path
        return
    target = path.resolve()
    draft = target.with_name(f".{target.name}.{uuid.uuid4().hex}")
    try:
        if target.exists():  # the old file may be private, so the draft is from the start
            draft.touch(mode=0o600)
        yield draft
        with open(draft, "rb+") as written:
            os.fsync(written.fileno())
        check_destination(path, kind)
        if target.exists():
            shutil.copymode(target, draft)
        os.replace(draft, target)
        if kind is not None and kind.mark is None:
            with suppress(OSError):  # without a cache, the file just cannot be replaced later
                (note := _note_of(target)).parent.mkdir(parents=True, exist_ok=True)
                note.touch()
    finally:
        draft.unlink(missing_ok=True)


def write_text(path: Path, text: str, kind: FileKind | None) -> None:
    """Write UTF-8 text, packed if the name ends in .gz or .bz2."""
    opener = OPENERS.get(path.suffix.lower(), open)
    with replacing(path, kind) as draft, opener(draft, "wb") as file:
        file.write(text.encode())


def write_figure(path: Path, figure: Any, **options: Any) -> None:
    suffix = path.suffix.lower()
    with replacing(path, FIGURE) as draft:
        figure.savefig(draft, format=suffix[1:], metadata=FIGURE_METADATA[suffix], **options)
