"""`check --answers`, on files as students' programs write them."""

import csv
import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat
from sklearn import svm

import qpsvm

DATA = "blobs:n=30,noise=1,seed=2"


def marks(cli, options=""):
    code, out, _ = cli(f"check {DATA} --answers class --format csv {options}")
    return code, {row["answer"]: row for row in csv.DictReader(io.StringIO(out))}


@pytest.fixture
def folder(cli):
    Path("class/moodle").mkdir(parents=True)
    return Path("class")


def test_every_way_of_saving_the_optimum_is_optimal(cli, folder):
    best = qpsvm.solve(qpsvm.Problem(*qpsvm.load_data(DATA)))
    alpha, w, b, support = best.alpha, best.w, best.b, best.support
    fitted = {"dual_coef_": best.coef[None, support], "support_": support, "intercept_": [b]}
    w1, w2 = w.tolist()
    texts = {
        "printed.txt": f"w = {w.tolist()}\nb = {b}\n",
        "repr.txt": f"Name: Student One\nw: array([{w1}, {w2}])\nb: np.float64({b})",
        "one-line.txt": f"w={w1},{w2} b={b}",
        "starred.txt": f"lambda = 0.1\nw2* = {w2}\nw1* = {w1}\nb* = {b}",
        "numbered.csv": pd.DataFrame([[w1, w2, b]]).to_csv(index=False),
        "sorted.json": pd.DataFrame({"a": alpha}).sort_values("a").to_json(double_precision=15),
        "prose.txt": f"w_opt ≈ [{w1}, {w2}]\noffset: {b}\nI used scikit-learn.",
        "typed.txt": f"w = ({w1}; {w2})\nb = {b}".replace(".", ","),
        "entries.txt": f"w[0] = {w1}\nw[1] = {w2}\nb = {b}\n||w|| = 1.34",
        "reset.csv": pd.DataFrame({"alpha": alpha}).sort_values("alpha").reset_index().to_csv(),
        "kept.json": pd.DataFrame({"alpha": alpha}).query("alpha > 0").to_json(double_precision=15),
        "bare.txt": f"{w1} {w2} {b}",
        "rows.txt": f"w {w1} {w2}\nb {b}\n",
        "only-w.txt": f"w\r\n{w1}\r\n{w2}\r\n",
        "commas.csv": f"w1;w2;b\n{w1};{w2};{b}\n".replace(".", ","),
        "moodle/list.json": json.dumps(alpha.tolist()),
        "named.json": json.dumps({"student": "one", "alpha": alpha.tolist(), "b": b}),
        "fitted.json": json.dumps({k: np.array(v).tolist() for k, v in fitted.items()}),
        "frame.json": pd.DataFrame({"alpha": alpha}).to_json(double_precision=15),
        "frame.csv": pd.DataFrame({"alpha": alpha}).to_csv(),
        "sorted.csv": pd.DataFrame({"alpha": alpha}).sort_values("alpha").to_csv(),
        "series.csv": pd.Series(alpha).to_csv(),
        "series-no-index.csv": pd.Series(alpha).to_csv(index=False),
        "no-index.csv": pd.DataFrame({"alpha": alpha, "y": best.problem.y}).to_csv(index=False),
        "line.csv": pd.DataFrame({"w1": [w1], "w2": [w2], "b": [b]}).to_csv(),
        "columns.csv": pd.DataFrame({"w": w, "b": b}).to_csv(index=False),
        "by-name.csv": pd.Series({"w_0": w1, "w_1": w2, "b": b}).to_csv(),
        "fitted.csv": pd.DataFrame(
            {"support_": support, "dual_coef_": best.coef[support]}
        ).to_csv(),
    }
    for name, text in texts.items():
        (folder / name).write_text(text, encoding="utf-8-sig")
    np.savetxt(folder / "savetxt.txt", alpha)
    np.save(folder / "array.npy", alpha)
    np.savez(folder / "unnamed.npz", alpha)
    np.savez(folder / "b-first.npz", b, w)
    np.savez(folder / "fitted.npz", **fitted)
    savemat(folder / "workspace.mat", {"w": w[:, None], "b": b, "C": 1.0})
    savemat(folder / "only.mat", {"x": alpha})
    pd.DataFrame({"alpha": alpha}).to_excel(folder / "sheet.xlsx")
    (folder / ".DS_Store").write_bytes(b"\0")
    code, rows = marks(cli)
    assert {name: row["findings"] for name, row in rows.items() if row["optimal"] != "True"} == {}
    assert "No b was found" in rows["only-w.txt"]["findings"]
    assert (code, len(rows)) == (0, len(texts) + 8)


def test_a_bad_file_costs_one_row_and_the_sheet_holds_no_formula(cli, folder):
    bad = {
        "=cmd.txt": ("w = 1, 2, 3, 4", "w must have 2 entries"),
        "series.csv": ("0\n1.5\n2.0\n", "could be a heading"),
        "accounts.csv": ("w1,w2,b\n1.5,(2.25),0.5\n", "'(2.25)' is not a number"),
        "bishop.txt": ("w0 = 1\nw1 = 2\nw2 = 3", "name it b"),
        "equation.txt": ("f(x) = 1.5 x1 - 1.4 x2 - 1.8", "an equation is not read"),
        "rho.txt": ("w = 1, 2\nrho = 3", "rho is -b"),
        "empty.txt": ("", "0 values"),
        "nan.json": ('{"w": [NaN, 1]}', "nan"),
        "nested.json": ('{"w": [[1], [2, 3]]}', "nested.json"),
        "other.json": ('{"answer": 4}', "no alpha, w or dual_coef_"),
        "alone.json": ('{"dual_coef_": [1, -1]}', "needs support_"),
        "far.json": ('{"dual_coef_": [1, -1], "support_": [0, 30]}', "from 0 to 29"),
        "essay.pdf": ("%PDF", ".pdf is not read"),
        "broken.mat": ("not a mat file", "cannot be read"),
        "words.txt": ("w = see attached", "'see' is not a number"),
    }
    for name, (text, _) in bad.items():
        (folder / name).write_text(text)
    (folder / "huge.txt").write_text("w = 1e308, -1e308")
    code, rows = marks(cli)
    assert (code, rows.pop("huge.txt")["verdict"]) == (2, "not optimal")
    for name, (_, reason) in bad.items():
        row = rows["'" * name.startswith("=") + name]
        assert row["verdict"] == "unreadable" and reason in row["findings"], name
    assert "needs support_" in cli(f"check {DATA} --answers class")[1]


def test_the_pass_mark_sets_the_marks_and_the_exit_code(cli, folder):
    fitted = svm.SVC(kernel="linear").fit(*qpsvm.load_data(DATA))
    np.savez(folder / "rough.npz", w=1.003 * fitted.coef_, b=fitted.intercept_)
    outcomes = [marks(cli, options) for options in ("", "--pass-mark 0.05", "--pass-mark 1e-5")]
    assert [(code, rows["rough.npz"]["passed"]) for code, rows in outcomes] == [
        (1, "True"),
        (0, "True"),
        (1, "False"),
    ]
    assert "holds no answers" in cli(f"check {DATA} --answers class/moodle")[2]
