"""`check --answers` on programs, on a course's own notation, and on files that could stop it."""

import csv
import gzip
import inspect
import io
import json
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from scipy.io import savemat

from tests.teaching import student_programs as students

DATA = "blobs:n=30,noise=1,seed=2 -C 3"
SMO = "import numpy as np\n" + inspect.getsource(students.smo).replace("def smo", "def solve")
BROKEN = {
    "syntax.py": ("def solve(X, y, C)\n    pass", "raised", "SyntaxError"),
    "loop.py": ("def solve(X, y, C):\n    while True: pass", "timed out", "after 8 s"),
    "flood.py": ("while True: print('x' * 9999)", "timed out", "after 8 s"),
    "exit.py": (SMO + "raise SystemExit", "raised", "SystemExit"),
    "hard_exit.py": ("import os\nos._exit(0)", "crashed", "died"),
    "memory.py": ("rows = []\nwhile True: rows.append(b'x' * 10**7)", "out of memory", "GB"),
    "asks.py": ("def solve(X, y, C):\n    input()", "raised", "asks.py, line 2: EOFError"),
    "no_function.py": ("x = 1", "raised", "no function named solve"),
    "shape.py": ("def solve(X, y, C):\n    return X, 0", "unreadable", "shape (30, 2)"),
    "empty.ipynb": ("", "raised", "JSONDecodeError"),
}


def marks(cli, options):
    code, out, err = cli(f"check {options} --answers class --format csv")
    return code, {row["answer"]: row for row in csv.DictReader(io.StringIO(out))}, err


@pytest.fixture
def folder(cli):
    Path("class").mkdir()
    return Path("class")


def notebook(*cells):
    cells = [{"cell_type": "code", "source": cell.splitlines(True)} for cell in cells]
    return json.dumps({"cells": [{"cell_type": "markdown", "source": "# My work"}, *cells]})


def test_no_code_runs_without_the_flag(cli, folder):
    (folder / "a.py").write_text(f"open({str(Path('ran').resolve())!r}, 'w')\n{SMO}")
    _, rows, _ = marks(cli, DATA)
    assert "--run-code" in rows["a.py"]["findings"] and not Path("ran").exists()
    assert marks(cli, f"{DATA} --run-code")[1]["a.py"]["passed"] == "True" and Path("ran").exists()


@pytest.mark.slow
def test_a_class_of_thirty_is_marked_in_one_command(cli, folder):
    right = {f"{each.__name__}.py": f"solve = {each.__name__}" for each in students.RIGHT}
    wrong = {f"wrong {number}.py": cause for number, cause in enumerate(list(students.WRONG)[:-1])}
    for name, line in (
        right | {name: f"solve = WRONG[{c!r}]" for name, c in wrong.items()}
    ).items():
        (folder / name).write_text(f"{inspect.getsource(students)}\n{line}", encoding="utf-8")
    for name, (text, _, _) in BROKEN.items():
        (folder / name).write_text(text)
    (folder / "book.ipynb").write_text(
        notebook(
            "%matplotlib inline\n!pip list", "%%bash\nls -l", SMO, "print(5 %3)\nopen('out', 'w')"
        )
    )
    options = f"{DATA} --run-code --exercises --time-limit 8 --memory-limit-gb 0.5"
    _, rows, err = marks(cli, options)
    assert len(rows) == 33 and "5 of 33 passed" in err and "xxx" not in err
    assert not Path("out").exists() and len(list(folder.iterdir())) == 33
    assert {name for name, row in rows.items() if row["passed"] == "True"} == {*right, "book.ipynb"}
    assert {name: rows[name]["causes"] for name in wrong} == wrong
    for name, (_, verdict, words) in BROKEN.items():
        assert rows[name]["verdict"] == verdict and words in rows[name]["findings"], name


def test_what_was_not_read_is_listed_and_no_file_stops_the_marking(cli, folder):
    texts = {
        "good.txt": "Name: Student One\nw = 1, -1\nb = -1\n",
        "other-words.txt": "alpha = 0.5 0.5 1 0\nw vector = 7, 7\nbias value = 99",
        "extras.json": '{"w": [1, -1], "b": -1, "xi": [9, 9, 9, 9], "objective": 7}',
        "extras.csv": "w1,w2,b,objective\n1,-1,-1,7\n",
        "tiny.txt": "w = 1e-170, -1e-170\nb = 0",
        "noise.txt": "w = 1, -1\nb = -1\n" + np.random.default_rng(0).bytes(20_000).hex(),
        "spaces.txt": "1" + " " * 200_000 + "x\n2 3",
        "damaged.xlsx": "PK not a workbook",
    }
    for name, text in texts.items():
        (folder / name).write_text(text)
    (folder / "huge.gz").write_bytes(gzip.compress(b"1 " * 10**7, 1))
    savemat(folder / "huge.mat", {"w": np.zeros((2000, 2000))}, do_compression=True)
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1"], book.active["A1048576"] = "w", 1, 2
    book.save(folder / "corner.xlsx")
    _, rows, _ = marks(cli, "four-points --hard")
    assert rows["good.txt"]["findings"] == "Optimal: the certificate passes at 1e-08."
    assert rows["other-words.txt"]["not_checked"] == "w vector, bias value"
    assert rows["extras.json"]["not_checked"] == "xi, objective"
    assert rows["extras.csv"]["not_checked"] == "objective"
    assert "not a number" in rows["noise.txt"]["findings"]
    assert rows["tiny.txt"]["verdict"] == "not optimal"
    for name in ("huge.gz", "huge.mat", "corner.xlsx"):
        assert "limit of" in rows[name]["findings"]
    assert rows["damaged.xlsx"]["verdict"] == rows["spaces.txt"]["verdict"] == "unreadable"
    assert "Not checked: xi, objective." in cli("check four-points --hard --answers class")[1]


def test_the_instructor_names_the_variables_and_the_encoding_once(cli, folder):
    texts = {
        "a.txt": "beta1 = 1\nbeta2 = -1\nbeta0 = -1",
        "b.json": '{"beta": [1, -1], "beta0": -1}',
    }
    for name, text in (texts | {"usual.txt": "w = 1, -1; b = -1"}).items():
        (folder / name).write_text(text, encoding="utf-16")
    savemat(folder / "all.mat", {"beta": [1, -1], "beta0": -1, "b": np.ones(4), "alpha": 0.1})
    code, rows, _ = marks(cli, "four-points --hard --names w=beta,b=beta0 --encoding utf-16")
    assert (code, rows["all.mat"]["not_checked"]) == (0, "b, alpha")


def test_the_courses_scale_on_the_command_line(cli):
    Path("alpha.txt").write_text("0.01 0.01 0.02 0")  # 2λ times the α of ½‖w‖²
    options = "four-points --norm lambda --mean-loss --lambda 0.01"
    code, out, _ = cli(f"explain {options} --alpha alpha.txt")
    assert code == 0 and "λ = 0.01" in out and "0 < α < 1/n" in out
    assert "Primal P = λ‖w‖² + 1/n Σ ξᵢ = 0.02\n" in out
    assert cli("check four-points --norm lambda -C 2 -w 1,-1")[0] == 2


def test_with_no_answer_it_says_what_the_problem_cannot_expose(cli):
    code, out, _ = cli("check four-points -C 1")
    assert code == 0 and "w and b still passes with" in out and "ten times C" in out
