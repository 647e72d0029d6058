"""A report in LaTeX: a file for each table, and a two-column page that holds them all."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from qpsvm.reporting.tables import TextTable, latex_text

MARK = "% Written by qpsvm."  # how a table's file begins, which tells it from the user's own
_COLUMN_CHARACTERS = 54  # of small type fit one column
_FLOATS_AT_ONCE = 30  # LaTeX stops if 52 are waiting for a place
_ACCENTED = "àáâãäåæçèéêëìíîïñòóôõöøùúûüýÿćčďěğłńňőœřśşšťůűźżž"
_LETTERS_IN_FONT = _ACCENTED + _ACCENTED.upper() + "ß–—‘’“”…"  # beyond ASCII and our escapes
_PREAMBLE = r"""% Compile with: pdflatex page.tex
\documentclass[twocolumn]{article}
\usepackage[textwidth=6.9in, textheight=9.2in, columnsep=0.3in]{geometry}
\usepackage{amsmath, amssymb, booktabs, graphicx}
\setcounter{topnumber}{4}
\setcounter{dbltopnumber}{4}
\setcounter{totalnumber}{6}
\renewcommand{\topfraction}{0.95}
\renewcommand{\dbltopfraction}{0.95}
\renewcommand{\textfraction}{0.05}
\renewcommand{\floatpagefraction}{0.8}
\renewcommand{\dblfloatpagefraction}{0.8}
\setlength{\belowcaptionskip}{4pt}
\makeatletter
\newcommand{\unfloated}[1]{\begingroup\def\@captype{table}%
  \renewenvironment{table}[1][]{}{\par}\renewenvironment{table*}[1][]{}{\par}#1\endgroup}
\makeatother
\raggedbottom
\sloppy"""


@dataclass(frozen=True)
class CaptionedTable:
    stem: str  # of its file's name and its label
    caption: str
    table: TextTable


@dataclass(frozen=True)
class CaptionedFigure:
    stem: str
    caption: str
    columns: int  # that it is drawn for


def table_float(item: CaptionedTable) -> str:
    """Return a floating table of one column, or of two if it needs them. It never sticks out."""
    kind = "table" if item.table.latex_width <= _COLUMN_CHARACTERS else "table*"
    lines = [
        MARK + r" Needs \usepackage{booktabs, graphicx}.",
        rf"\begin{{{kind}}}[tp]",
        r"\centering\small\setlength{\tabcolsep}{4pt}",
        rf"\caption{{{latex_text(item.caption)}}}",
        rf"\label{{tab:{item.stem}}}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        item.table.latex() + "}",
        rf"\end{{{kind}}}",
    ]
    return "\n".join(lines) + "\n"


def figure_float(item: CaptionedFigure) -> str:
    kind = "figure" if item.columns == 1 else "figure*"
    size = r"width=\linewidth, height=0.85\textheight, keepaspectratio"
    lines = [
        rf"\begin{{{kind}}}[tp]",
        r"\centering",
        rf"\includegraphics[{size}]{{{item.stem}.pdf}}",
        rf"\caption{{{latex_text(item.caption)}}}",
        rf"\label{{fig:{item.stem}}}",
        rf"\end{{{kind}}}",
    ]
    return "\n".join(lines)


def all_tables(tables: Sequence[CaptionedTable]) -> str:
    """Return every table in one text. None floats, so any number of them fits any document."""
    blocks = [
        f"\\begin{{center}}\\small\n{latex_text(item.caption)}\\par\\nopagebreak\\medskip\n"
        f"{item.table.latex()}\n\\end{{center}}\n"
        for item in tables
    ]
    return "\n".join(["% Needs \\usepackage{booktabs}.", *blocks])


def page(
    title: str, notes: Sequence[str], items: Sequence[CaptionedTable | CaptionedFigure], math: bool
) -> str:
    """Return a whole document: the notes as its text, and the tables and figures in order.

    The first item is a table. It stands under the title, where LaTeX would put no wide float.
    """
    lines = [
        r"\twocolumn[{",
        rf"\begin{{center}}\Large\bfseries {latex_text(title, math)}\end{{center}}",
        rf"\unfloated{{\input{{tables/{items[0].stem}.tex}}}}\bigskip",
        "}]",
    ]
    lines += [latex_text(note, math) + "\n" for note in notes]
    for number, item in enumerate(items[1:], 1):
        if isinstance(item, CaptionedTable):
            lines.append(rf"\input{{tables/{item.stem}.tex}}")
        else:
            lines.append(figure_float(item))
        if number % _FLOATS_AT_ONCE == 0:
            lines.append(r"\clearpage")
    tables = [table_float(item) for item in items if isinstance(item, CaptionedTable)]
    stand_ins = _stand_ins("".join([*lines, *tables]))
    return "\n".join([_PREAMBLE, *stand_ins, r"\begin{document}", *lines, r"\end{document}", ""])


def _stand_ins(text: str) -> list[str]:
    """Return lines that print a character's code where LaTeX's own fonts have no such letter."""
    codes = [f"{ord(c):04X}" for c in sorted(set(text) - set(_LETTERS_IN_FONT)) if not c.isascii()]
    return [rf"\DeclareUnicodeCharacter{{{code}}}{{(U+{code})}}" for code in codes]
