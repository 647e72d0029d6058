import io
from contextlib import redirect_stdout
from pathlib import Path

import pytest

import qpsvm
from qpsvm.reporting.tables import Page, Printable, TextTable
from tests.helpers import four_points


def printed(thing, encoding):
    with redirect_stdout(io.TextIOWrapper(io.BytesIO(), encoding=encoding)) as stream:
        print(thing)
    stream.seek(0)
    return stream.read()


@pytest.mark.parametrize("encoding", ["cp1252", "ascii"])
def test_reports_print_where_there_is_no_greek(encoding):
    problem = four_points(C=1)
    solution = qpsvm.solve(problem)
    assert "smo" in printed(qpsvm.compare(problem, solvers=["smo"]), encoding)
    assert "alpha" in printed(qpsvm.explain(solution), encoding)
    assert "best" in printed(qpsvm.sweep(problem, C=[1, 2], cv=2), encoding)
    assert printed(problem, encoding).startswith("Problem(4 ")
    assert printed(solution, encoding).startswith("Solution(")


def test_only_what_the_output_lacks_is_spelled_out_and_columns_stay_aligned():
    class Report(Printable):
        def _page(self):
            return Page(["é ≤ 猫", TextTable(["α", "b"], [["1", "2"]])])

    assert printed(Report(), "cp1252") == "é <= \\u732b\n\nalpha  b\n-----  -\n1      2\n"
    assert printed(Report(), "utf-8").startswith("é ≤ 猫\n\nα  b")


def test_whatever_is_printed_says_that_the_polish_finished_an_answer(cli):
    problem = qpsvm.Problem(*qpsvm.load_data("moons:n=80"), C=3, kernel=qpsvm.RBF(1))
    unfinished = qpsvm.trace(problem, iterates=True).alpha.iloc[11]
    solution = qpsvm.solve(problem, lambda _: (unfinished, None), polish=True)
    assert solution.status == "optimal" and solution.raw.certificate.gap > 0.1
    for text in (repr(solution), solution._repr_html_(), repr(qpsvm.explain(solution))):
        assert "polish" in text
    assert "polish" not in repr(qpsvm.solve(problem, "interior-point", polish=False))
    assert "The polish finished" in cli("train moons:n=20 --solver pegasos --cv 2")[2]


def test_one_of_a_kind_is_not_plural(cli):
    Path("line.csv").write_text("x,y\n0,0\n2,1\n")
    for command in ("train", "explain", "compare --solvers smo"):
        assert "2 rows, 1 feature, " in cli(f"{command} line.csv")[1]
