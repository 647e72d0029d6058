"""Weka's ARFF format, read by SciPy into the lines of a table."""

from __future__ import annotations

import html
import io
import re

from qpsvm.io.readers.cells import Line, as_cell

_DATA_LINE = re.compile(r"(?im)^[ \t]*@data\b")
_QUOTED = re.compile(r"""'[^']*'|"[^"]*\"""")


def is_arff(text: str) -> bool:
    return bool(re.search(r"(?im)^[ \t]*@attribute\s", text[: 2**16]) and _DATA_LINE.search(text))


def arff_lines(text: str) -> list[Line]:
    """Return the attributes' names, and then the rows."""
    from scipy.io import arff

    lines = [(number, line.strip()) for number, line in enumerate(text.split("\n"), 1)]
    lines = [(number, line) for number, line in lines if line and not line.startswith("%")]
    start = next(i for i, (_, line) in enumerate(lines) if _DATA_LINE.match(line)) + 1
    width = sum(line.lower().startswith("@attribute") for _, line in lines[:start])
    for number, line in lines[start:]:
        _check_row(number, line, width)
    # SciPy expects double quotes unless the first row has single ones, which Weka writes as needed.
    lines[start:] = [(n, _QUOTED.sub(_in_double_quotes, line)) for n, line in lines[start:]]
    # SciPy holds words as ASCII, so other letters pass through it as character references.
    plain = "".join(line + "\n" for _, line in lines).replace("&", "&amp;")
    plain = plain.encode("ascii", "xmlcharrefreplace").decode()
    try:
        rows, attributes = arff.loadarff(io.StringIO(plain))
    except Exception as error:  # SciPy raises many kinds of error on a file that it cannot read
        cause = html.unescape(str(error))
        raise ValueError(f"cannot be read as ARFF ({cause}). Save it from Weka as CSV.") from None

    def cell(value: object) -> str:
        return html.unescape(value.decode()) if isinstance(value, bytes) else as_cell(value)

    table = [(lines[start - 1][0], [html.unescape(name) for name in attributes.names()])]
    for (number, _), row in zip(lines[start:], rows.tolist(), strict=True):
        table.append((number, [cell(value) for value in row]))
    return table


def _in_double_quotes(quoted: re.Match[str]) -> str:
    return f'"{quoted[0][1:-1]}"'


def _check_row(number: int, line: str, width: int) -> None:
    """Refuse a row of the wrong length, since SciPy drops spare values without a word."""
    if line.startswith("{"):
        raise ValueError(f"line {number}: sparse ARFF is not read. Save it from Weka as LIBSVM.")
    unquoted = _QUOTED.sub("value", line).removesuffix(",")
    count = len(unquoted.split("," if "," in unquoted else None))
    if count != width:
        raise ValueError(f"line {number} has {count} values for {width} attributes")
