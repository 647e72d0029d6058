"""A student's file, in any format, as arrays by name. The name "" is for numbers that have none."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

from qpsvm.io.files import read_text
from qpsvm.io.readers.alpha_file import read_alpha, written_numbers
from qpsvm.io.readers.array_file import load_arrays
from qpsvm.io.readers.cells import Line, filled, sheet_lines, text_lines
from qpsvm.io.readers.numbers import looks_numeric
from qpsvm.numerics.arrays import Vector
from qpsvm.problems.base import BaseProblem

Named: TypeAlias = list[tuple[str, Any]]  # the values are None if they were not read

_SPELLINGS = {
    "alpha": ("alpha", "alphas", "α", "multipliers"),
    "perhaps alpha": ("a", "lambda", "lambdas"),  # these also name other things
    "alpha*": ("alphastar", "αstar"),
    "w": ("w", "weight", "weights", "coef", "theta"),
    "b": ("b", "bias", "biasterm", "intercept", "offset"),
    "dual_coef_": ("dualcoef",),
    "support_": ("support",),
    "index": ("index", "row"),
    "rho": ("rho",),
    "": ("", "arr"),  # pandas and NumPy number the arrays that have no name
}
_PART_OF = {spelling: part for part, spellings in _SPELLINGS.items() for spelling in spellings}
_ASSIGNMENT = re.compile(r"([^\W\d][\w*]{0,40})\s{0,40}(?:=|≈|:|<-)")
_PRINTED_AROUND_NUMBERS = re.compile(r"(?m)#.*$|np\.\w+|array|\bc(?=\()|[][(){}]")
# A line of prose ends the numbers.
_WORDS_AFTER = re.compile(r"\n[ \t]*([^\W\d]|[|‖]).*", re.DOTALL)
_FORMATS = "text, CSV, .xlsx, JSON, .mat, .npy or .npz"
PROGRAMS = (".py", ".ipynb")


@dataclass(frozen=True)
class AnswerReader:
    """Reads the files that answer one problem."""

    problem: BaseProblem
    width: int | None  # the length of w, or None if numbers without a name cannot be w
    names: Mapping[str, str]  # the course's own for "alpha", "w" and "b". Then no others count
    encoding: str | None

    def named_arrays(self, path: Path) -> Named:
        suffix, (n, d) = path.suffix.lower(), self.problem.X.shape[:2]
        # A whole workspace may hold X and K several times. Text holds only the answer, and prose.
        limit, text_limit = 2**22 + 64 * n * (n + d), 2**18 + 2**9 * (n + (self.width or 0))
        if suffix in (".mat", ".npz", ".npy"):
            arrays = load_arrays(path, limit)
            if list(arrays) == ["arr_0", "arr_1"]:  # b and w, in either order, or else b and α
                first, second = arrays.values()
                is_b_first = first.size < second.size
                return [("b", first), ("", second)] if is_b_first else [("", first), ("b", second)]
            # Whatever its name, a file's only array is the answer.
            return [
                (name if self.part_named(name) or len(arrays) > 1 else "", a)
                for name, a in arrays.items()
            ]
        if suffix in PROGRAMS:
            raise ValueError("it is a program, which only --answers with --run-code runs")
        if suffix in (".pdf", ".docx", ".zip", ".png", ".jpg", ".pkl"):
            raise ValueError(f"{suffix} is not read. An answer is {_FORMATS}")
        if suffix == ".xlsx":
            return self._of_table(path, filled(sheet_lines(path, None, 8 * text_limit)))
        text = read_text(path, self.encoding, text_limit)
        if suffix == ".json" or text.lstrip().startswith('{"'):
            return self._of_json(json.loads(text))
        return self._of_text(path, text)

    def _of_json(self, content: Any) -> Named:
        """pandas writes a column as an object by row, or a list with an object for each row."""
        if isinstance(content, list) and content and all(isinstance(row, dict) for row in content):
            return [entry for row in content for entry in row.items()]
        if not isinstance(content, dict):
            return [("", content)]
        named: Named = []
        for name, values in content.items():
            if isinstance(values, dict):
                rows = sorted(values, key=number_in)
                if self.part_named(name) in ("alpha", "dual_coef_") and "index" not in content:
                    named.append(("index", list(map(number_in, rows))))
                values = [values[row] for row in rows]
            named.append((name, values))
        return named

    def _of_text(self, path: Path, text: str) -> Named:
        """Try in turn: assignments, a table, a heading above w, and bare numbers."""
        problem, width = self.problem, self.width
        bare = re.sub(r"(?<=\w)\[(\d+)\](?= *=)", r"\1", text)  # w[0] = 1
        # Brackets, comments and words such as np.array say nothing about the numbers.
        bare = _PRINTED_AROUND_NUMBERS.sub(" ", bare).replace("'", "")
        pieces = _ASSIGNMENT.split(bare)
        if any(map(self.part_named, pieces[1::2])):  # such as "w = [1, 2]" and "b = 3"
            has_semicolons = bool(re.search(r"\d *; *[-−\d]", bare))
            decimal_commas = has_semicolons and not re.search(r"\d\.\d", bare)
            return list(self._assigned(path, pieces, decimal_commas))
        if re.search(r"(?m)^[^#]*(f\(x\)|\d *\*? *x_?\d.*=)", text[:1000]):
            raise ValueError("an equation is not read. Give the numbers, as in w = 1, -2 and b = 3")
        lines = filled(text_lines(text, None)[0])
        cells = [cell for _, row in lines for cell in row if cell]
        has_names = any(self.part_named(cell) for cell in cells if not looks_numeric(cell))
        is_indexed = len(lines) > 1 and lines[0][1][0] == "" and len(lines[0][1]) > 1
        if _has_numbered_heading(lines) and len(cells) != len(problem.y):
            if len(cells) - 1 == width and len(lines[0][1]) == 1:
                raise ValueError(
                    "its first 0 could be a heading or a weight. Name the numbers: w = ..."
                )
            below = [(number, cell) for number, row in lines[1:] for cell in row]
            return [("", written_numbers(path, below))]
        if is_indexed or (has_names and max(len(row) for _, row in lines) > 1 and _is_even(lines)):
            return self._of_table(path, lines)
        if has_names and self.part_named(cells[0]) == "w":
            return [(cells[0], _listed(path, bare.strip().removeprefix(cells[0])))]
        if not has_names and width is not None:  # as many numbers as w has, with or without b
            count = len(bare.replace(",", " ").replace(";", " ").split())
            if count - width in (0, 1) and len(lines) != len(problem.y):
                return [("", _listed(path, bare))]
        alpha = read_alpha(path, len(problem.y), problem.variables_per_row, self.encoding)
        return [(self.names.get("alpha", "alpha") if has_names else "", alpha)]

    def _assigned(
        self, path: Path, pieces: list[str], decimal_commas: bool
    ) -> Iterator[tuple[str, Any]]:
        """Yield the assignments, and with no values anything else that holds a number."""
        prose = pieces[0]
        for name, piece in zip(pieces[1::2], pieces[2::2], strict=True):
            *lines, before_name = prose.split("\n")
            yield from ((line.strip(), None) for line in lines if re.search(r"\d", line))
            values = _WORDS_AFTER.sub("", piece)
            if self.part_named(name):
                yield name, _listed(path, values, decimal_commas)
            elif re.search(r"\d", values):
                yield f"{before_name}{name}".strip(), None
            prose = piece.removeprefix(values)
        yield from ((line.strip(), None) for line in prose.split("\n") if re.search(r"\d", line))

    def _of_table(self, path: Path, lines: list[Line]) -> Named:
        """Return the columns by their headings, or the rows by the names in the first column."""
        if not lines:
            raise ValueError("it is empty")

        def numbers(cells: list[tuple[int, str]]) -> Vector:
            found = [(n, cell.strip("[] ")) for n, cell in cells if cell]
            if len(found) == 1 and " " in found[0][1]:  # a whole vector in one cell
                return _listed(path, _PRINTED_AROUND_NUMBERS.sub(" ", found[0][1]))
            return written_numbers(path, [*found])

        if any(self.part_named(row[0]) and not looks_numeric(row[0]) for _, row in lines[1:]):
            return [
                (name, numbers([(n, cell) for cell in cells]) if self.part_named(name) else None)
                for n, (name, *cells) in lines
                if self.part_named(name) or (name and any(map(looks_numeric, cells)))
            ]
        heading = lines[0][1]
        if all(map(looks_numeric, heading)):
            return [("", numbers([(number, cell) for number, row in lines for cell in row]))]
        if any(len(row) != len(heading) for _, row in lines):
            raise ValueError("its lines do not all have as many cells as its heading")
        columns: Named = []
        for place, name in enumerate(heading):
            cells = [(number, row[place]) for number, row in lines[1:]]
            columns.append((name, None if self.part_named(name) is None else numbers(cells)))
        if heading[0] == "":  # the index that pandas writes says which rows these are
            has_own = any(self.part_named(name) == "index" for name in heading)
            columns = columns[1:] if has_own else [("index", columns[0][1]), *columns[1:]]
        return columns

    def part_named(self, name: str) -> str | None:
        """Return which part of an answer a name means. w1 and w_2 are entries of w."""
        if self.names:  # beta0 may be b, and then beta1 is an entry of w
            own = {spelling.casefold(): part for part, spelling in self.names.items()}
            own |= {"index": "index", "": ""}
            return own.get(name.casefold(), own.get(re.sub(r"[_\d]+$", "", name.casefold())))
        letters = re.sub(r"[\W\d_]", "", name.lower().replace("*", "star"))
        unadorned = re.sub(r"(?<=.)(star|opt|optimal|hat)$", "", letters)
        return _PART_OF.get(letters, _PART_OF.get(unadorned))


def _has_numbered_heading(lines: list[Line]) -> bool:
    """pandas heads unnamed columns 0, 1, and so on. It writes no float as a bare integer."""
    if len(lines) < 2 or lines[0][1] != [str(number) for number in range(len(lines[0][1]))]:
        return False
    return all("." in cell or "e" in cell for _, row in lines[1:] for cell in row)


def _is_even(lines: list[Line]) -> bool:
    """Whether the lines are a table, or each has a name of its own."""
    widths = {len(row) for _, row in lines}
    return len(widths) == 1 or not any(looks_numeric(row[0]) for _, row in lines)


def _listed(path: Path, text: str, decimal_commas: bool = False) -> Vector:
    """Return the numbers in a list. Between semicolons, a comma is a decimal mark."""
    if decimal_commas or (";" in text.strip().rstrip(";") and "." not in text):
        text = re.sub(r"(?<=\d),(?=\d)", ".", text)
    cells = re.split(r"[\s;,]+", text)
    lines = [line.strip() for line in text.strip().splitlines()]
    if len(lines) > 1 and all(looks_numeric(line) and " " not in line for line in lines):
        cells = lines  # one on each line
    return written_numbers(path, [(None, cell) for cell in cells if cell])


def number_in(name: str) -> int:
    return int(re.sub(r"\D", "", name) or 0)
