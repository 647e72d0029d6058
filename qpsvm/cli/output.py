"""Results go to stdout, everything else to stderr."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

NOT_CERTIFIED, BAD_INPUT, NO_ANSWER = 1, 2, 3


def for_terminal(text: str) -> str:
    """Spell out control characters, which a terminal would obey. JSON stays valid."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda found: f"\\u{ord(found[0]):04x}", text)


def say(message: str) -> None:
    print(for_terminal(message), file=sys.stderr)


def say_notes(notes: Iterable[str]) -> None:
    notes = list(notes)
    for note in notes[:5] + [f"and {len(notes) - 5} more like these"] * (len(notes) > 5):
        say(f"note: {note}")


def print_report(
    report: Any, format: str, records: list[dict[str, Any]], whole: Any, columns: Sequence[str] = ()
) -> None:
    """Print a `Printable`; its `records` are the CSV form, and `whole` is the JSON form."""
    from qpsvm.reporting.tables import for_spreadsheet, to_csv, to_json

    if format == "csv":
        text = to_csv(records, columns or list(records[0])).removesuffix("\n")
        # Elsewhere the next program in a pipe would take the mark for part of the first heading.
        if sys.platform == "win32" and not sys.stdout.isatty():
            text = for_spreadsheet(text)
    elif format == "json":
        text = to_json(whole, indent=2)
    else:
        text = str(report) if format == "table" else getattr(report, f"to_{format}")()
    print(for_terminal(text))


@cache
def announce_compilation() -> None:
    """Say why a run is slow the first time that it needs some compiled code."""
    from numba.core import event

    class Announcer(event.Listener):
        said = False

        def on_start(self, _: Any) -> None:
            if not self.said:
                say("Compiling the loops that this needs, which takes some seconds.")
                self.said = True

        def on_end(self, _: Any) -> None:
            pass

    event.register("numba:compile", Announcer())
