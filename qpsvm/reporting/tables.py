"""A table of text cells in each output format. Whatever a cell holds, it stays text."""

from __future__ import annotations

import csv
import html
import io
import json
import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from textwrap import fill, wrap
from typing import Any

from rich.cells import cell_len

from qpsvm.reporting.spelling import for_stdout

_LATEX = {character: "\\" + character for character in "#%&_{}"} | {
    "$": r"\ensuremath{\$}",  # the dollar of text mode is a bitmap in a plain installation
    "\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}",
    "|": r"\textbar{}", "<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "*": "{*}",
}  # fmt: skip
_GREEK = {
    "α": "alpha", "β": "beta", "γ": "gamma", "δ": "delta", "ε": "varepsilon", "ϵ": "epsilon",
    "ζ": "zeta", "η": "eta", "θ": "theta", "ι": "iota", "κ": "kappa", "λ": "lambda", "μ": "mu",
    "µ": "mu", "ν": "nu", "ξ": "xi", "π": "pi", "ρ": "rho", "σ": "sigma", "ς": "varsigma",
    "τ": "tau", "υ": "upsilon", "φ": "varphi", "ϕ": "phi", "χ": "chi", "ψ": "psi", "ω": "omega",
    "Γ": "Gamma", "Δ": "Delta", "Θ": "Theta", "Λ": "Lambda", "Ξ": "Xi", "Π": "Pi", "Σ": "Sigma",
    "Υ": "Upsilon", "Φ": "Phi", "Ψ": "Psi", "Ω": "Omega",
}  # fmt: skip
# LaTeX has no names for the Greek letters that look like Latin ones.
_GREEK_AS_LATIN = dict(zip("οΑΒΕΖΗΙΚΜΝΟΡΤΧ", "oABEZHIKMNOPTX", strict=True))
_LATEX_MATH = {
    **{letter: "\\" + name for letter, name in _GREEK.items()},
    **{letter: rf"\mathrm{{{latin}}}" for letter, latin in _GREEK_AS_LATIN.items()},
    "≤": r"\le", "≥": r"\ge", "×": r"\times", "·": r"\cdot", "±": r"\pm", "∓": r"\mp", "−": "-",
    "∞": r"\infty", "≠": r"\ne", "ℓ": r"\ell", "‖w‖": r"\|w\|", "‖": r"\|", "½": r"\frac{1}{2}",
    "²": "^2", "₁": "_1", "₂": "_2", "ᵢ": "_i",
}  # fmt: skip
_POWER = re.compile(r"(?<![\w.])(\d(?:\.\d+)?)e([-+]\d{1,3})(?!\w|\.\d)")  # such as 1e-06
_MATH_SYMBOL = re.compile("|".join(_LATEX_MATH))


def split_math(text: str) -> list[tuple[str, bool]]:
    """Return the pieces of a text, each with whether it is a formula between two dollar signs."""
    pieces = re.split(r"(\$[^$]+\$)", text)
    return [(piece, place % 2 == 1) for place, piece in enumerate(pieces) if piece]


def latex_text(text: str, math: bool = False) -> str:
    """Return text that LaTeX sets as it is. Neighbouring symbols share one formula.

    With `math`, what stands between two dollar signs is passed on as the user's own formula.
    """
    if math:
        pieces = split_math(_one_line(text))
        return "".join(piece if is_math else latex_text(piece) for piece, is_math in pieces)

    def formula(run: re.Match[str]) -> str:
        symbols = "".join(_LATEX_MATH[symbol] for symbol in _MATH_SYMBOL.findall(run[0]))
        # LaTeX refuses two subscripts, or two superscripts, on one symbol.
        return "$" + re.sub(r"([_^]\w)(?=[_^])", r"\1{}", symbols) + "$"

    escaped = _one_line(text).translate(str.maketrans(_LATEX))
    return _POWER.sub(_power_of_ten, re.sub(f"(?:{_MATH_SYMBOL.pattern})+", formula, escaped))


def _power_of_ten(number: re.Match[str]) -> str:
    factor = "" if number[1] == "1" else rf"{number[1]}{{\times}}"
    return f"${factor}10^{{{int(number[2])}}}$"


def markdown_text(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&$~])", r"\\\1", _one_line(text))


def _one_line(text: str) -> str:
    return re.sub(r"[\x00-\x1f\x7f]+", " ", text)


@dataclass(frozen=True)
class TextTable:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: int = 1  # the first ones, set flush left; numbers are flush right
    bold: frozenset[tuple[int, int]] = frozenset()  # cells, by row and column
    math: bool = False  # whether LaTeX takes $...$ in a cell for a formula
    heading_width: int | None = None  # in text and LaTeX, a longer heading is broken into lines
    groups: Sequence[tuple[str, int]] = ()  # a title over each so many columns, from the first

    def text(self, width: int = 100) -> str:
        headings = [self._heading_lines(heading) for heading in self.header]
        depth = max(map(len, headings))
        head = zip(*([""] * (depth - len(lines)) + lines for lines in headings), strict=True)
        lines = [[_one_line(cell) for cell in row] for row in (*head, *self.rows)]
        widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
        gap = "  " if sum(widths) + 2 * (len(widths) - 1) <= width else " "

        def padded(column: int, cell: str) -> str:
            space = " " * (widths[column] - cell_len(cell))
            return cell + space if column < self.text_columns else space + cell

        lines.insert(depth, ["-" * size for size in widths])
        titles = []
        for title, first, last in self._spans():
            room = sum(widths[first:last]) + len(gap) * (last - first - 1)
            titles.append(f" {title} ".center(room, "=") if title else " " * room)
        body = [gap.join(map(padded, range(len(row)), row)) for row in lines]
        return "\n".join(line.rstrip() for line in [gap.join(titles)] * bool(titles) + body)

    def _spans(self) -> list[tuple[str, int, int]]:
        """Return each group's title, its first column, and the column after its last."""
        ends = accumulate(count for _, count in self.groups)
        return [(title, end - n, end) for (title, n), end in zip(self.groups, ends, strict=True)]

    def markdown(self) -> str:
        header = list(self.header)
        for title, first, last in self._spans():  # Markdown has no cell that spans columns
            header[first:last] = [f"{title}: {h}" if title else h for h in header[first:last]]
        lines = [list(map(markdown_text, header)), *self._cells(markdown_text, "**{}**")]
        lines.insert(1, self._alignments("---", "--:"))
        return "\n".join(f"| {' | '.join(row)} |" for row in lines)

    def latex(self) -> str:
        """Return a tabular for the booktabs package."""
        cells = self._cells(lambda cell: latex_text(cell, self.math), r"\textbf{{{}}}")
        headings = map(self._latex_heading, self.header, self._alignments("l", "r"))
        head, *body = (" & ".join(row) + r" \\" for row in (headings, *cells))
        opening = r"\begin{tabular}{" + "".join(self._alignments("l", "r")) + "}"
        if spans := self._spans():
            titles = (rf"\multicolumn{{{b - a}}}{{c}}{{{latex_text(t)}}}" for t, a, b in spans)
            rules = "".join(rf"\cmidrule(lr){{{a + 1}-{b}}}" for title, a, b in spans if title)
            head = f"{' & '.join(titles)} \\\\\n{rules}\n{head}"
        lines = [opening, r"\toprule", head, r"\midrule", *body, r"\bottomrule", r"\end{tabular}"]
        return "\n".join(lines)

    @property
    def latex_width(self) -> int:
        """Roughly how many characters wide the tabular is, with the space between its columns."""
        headings = [max(self._heading_lines(heading), key=len) for heading in self.header]
        return sum(max(map(len, column)) + 2 for column in zip(headings, *self.rows, strict=True))

    def _heading_lines(self, heading: str) -> list[str]:
        if self.heading_width is None or (self.math and "$" in heading):
            return [heading]
        lines = wrap(heading, self.heading_width, break_long_words=False, break_on_hyphens=False)
        return lines or [""]

    def _latex_heading(self, heading: str, side: str) -> str:
        lines = [latex_text(line, self.math) for line in self._heading_lines(heading)]
        if len(lines) == 1:
            return lines[0]
        return rf"\begin{{tabular}}[b]{{@{{}}{side}@{{}}}}" + r"\\".join(lines) + r"\end{tabular}"

    def _cells(self, escape: Callable[[str], str], bold_format: str) -> list[list[str]]:
        cells = [list(map(escape, row)) for row in self.rows]
        for row, column in self.bold:
            cells[row][column] = bold_format.format(cells[row][column])
        return cells

    def html(self) -> str:
        def line(tag: str, row: Sequence[str]) -> str:
            sides = self._alignments("left", "right")
            cells = (
                f'<{tag} style="text-align:{side}">{cell}</{tag}>'
                for side, cell in zip(sides, row, strict=True)
            )
            return f"<tr>{''.join(cells)}</tr>"

        head = line("th", list(map(html.escape, self.header)))
        if self.groups:
            titles = (f'<th colspan="{n}">{html.escape(title)}</th>' for title, n in self.groups)
            head = f"<tr>{''.join(titles)}</tr>{head}"
        body = "\n".join(line("td", row) for row in self._cells(html.escape, "<strong>{}</strong>"))
        return f"<table>\n<thead>{head}</thead>\n<tbody>\n{body}\n</tbody></table>"

    def _alignments(self, left: str, right: str) -> list[str]:
        return [left if column < self.text_columns else right for column in range(len(self.header))]


@dataclass(frozen=True)
class Page:
    """Paragraphs and tables in order: what a report prints, in any format."""

    parts: Sequence[str | TextTable]

    def text(self) -> str:
        def wrapped(part: str) -> str:
            return "\n".join(fill(line, 100, subsequent_indent="  ") for line in part.split("\n"))

        return "\n\n".join(wrapped(p) if isinstance(p, str) else p.text() for p in self.parts if p)

    def reworded(self, reword: Callable[[str], str]) -> Page:
        """Return the page with each paragraph and cell changed, before columns are aligned."""

        def change(part: str | TextTable) -> str | TextTable:
            if isinstance(part, str):
                return reword(part)
            header, *rows = (list(map(reword, row)) for row in (part.header, *part.rows))
            return replace(part, header=header, rows=rows)

        return Page([change(part) for part in self.parts])

    def joined(self, table: Callable[[TextTable], str], paragraph: Callable[[str], str]) -> str:
        """Return the page in a format, given how that writes a table and a paragraph."""
        pieces: list[str] = []
        for part in self.parts:
            if isinstance(part, TextTable):
                pieces.append(table(part) + "\n")
            else:
                pieces.extend(map(paragraph, part.splitlines()))
        return "\n".join(pieces).rstrip()


class Printable:
    """Gives a report its text, Markdown, LaTeX and notebook forms."""

    def _page(self) -> Page:
        raise NotImplementedError

    def __repr__(self) -> str:
        return self._page().reworded(for_stdout).text()

    def _repr_html_(self) -> str:
        return self._page().joined(TextTable.html, lambda line: f"<p>{html.escape(line)}</p>")

    def to_markdown(self) -> str:
        return self._page().joined(TextTable.markdown, lambda line: markdown_text(line) + "\n")

    def to_latex(self) -> str:
        """Return LaTeX that needs the booktabs package."""
        return self._page().joined(TextTable.latex, lambda line: latex_text(line) + "\n")


def to_csv(records: Iterable[Mapping[str, Any]], columns: Sequence[str]) -> str:
    """Return CSV in which no text cell can be taken for a formula by a spreadsheet."""

    def safe(value: Any) -> Any:
        if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
            return "'" + value
        return "" if isinstance(value, float) and math.isnan(value) else value

    out = io.StringIO()
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(columns)
    writer.writerows([safe(record.get(column)) for column in columns] for record in records)
    return out.getvalue()


def for_spreadsheet(text: str) -> str:
    """Without a byte-order mark, Excel reads UTF-8 in the local code page. ASCII needs none."""
    return text if text.isascii() else "\ufeff" + text


def to_json(value: Any, indent: int | None = None) -> str:
    """Return strict JSON: an infinity is the text "inf" or "-inf", and NaN is null."""

    def plain(item: Any) -> Any:
        item = item.tolist() if hasattr(item, "tolist") else item
        if isinstance(item, Mapping):
            return {str(key): plain(entry) for key, entry in item.items()}
        if isinstance(item, list | tuple):
            return [plain(entry) for entry in item]
        if isinstance(item, float) and not math.isfinite(item):
            return None if math.isnan(item) else str(item)
        return item

    return json.dumps(plain(value), indent=indent, ensure_ascii=False)


def number(value: float | None, spec: str = ".3g") -> str:
    return "" if value is None or math.isnan(value) else format(value + 0.0, spec)
