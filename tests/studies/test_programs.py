"""Outside programs as contestants: the real svm-train and liblinear-train, and faulty ones."""

import json
import sys
import zipfile

import pytest

from qpsvm import experiment
from tests.helpers import program

pytestmark = pytest.mark.usefixtures("shared_worker", "no_figures")

TOP = "tiers = [1e-3]\nrepeats = 1\ntime_limit = 20\n"
MOONS = '[[problems]]\ndata = "moons:n=40"\n'
LIBSVM = (
    "svm-train -s {svm_type} -t {kernel_type} -c {C} -n {nu} -p {epsilon} -g {gamma} -d {degree} "
    "-r {coef0} -e 1e-6 {data} {model}"
)
# The hard margin of the four points, which it writes if it got its odd argument whole.
SCRIPT = """
import sys, time
how, data, model = sys.argv[1:]
if how == "fails":
    sys.exit("bad luck")
if how == "hangs":
    time.sleep(600)
if how == "garbles":
    open(model, "w").write("solver_type")
if how == "it's $HOME; *":
    header = "svm_type c_svc\\nkernel_type linear\\nnr_class 2\\ntotal_sv 2\\nrho 1\\nlabel 1 -1\\n"
    open(model, "w").write(header + "nr_sv 1 1\\nSV\\n0.5 1:2\\n-0.5\\n")
"""


def solver(command, label=None):
    return f"[[solvers]]\ncommand = {json.dumps(command)}\n" + f'label = "{label}"\n' * bool(label)


def run(folder, spec):
    (folder / "study.toml").write_text(spec)
    return experiment.run(folder / "study.toml", folder / "results")


def test_svm_train_is_certified_on_every_machine_and_kernel(tmp_path):
    program("svm-train")
    machines = 'machine = ["svc", "svr", "nu-svc", "nu-svr", "one-class"]\nkernel = "rbf"\n'
    others = f'{MOONS}name = "other"\nkernel = ["linear", "poly"]\n'
    rows = run(tmp_path, TOP + MOONS + machines + others + solver(LIBSVM))
    assert rows.status.tolist() == ["optimal"] * 7
    assert (rows.iterations > 0).all() and set(rows.label) == {"svm-train"}


def test_liblinear_train_is_judged_only_on_problems_with_no_intercept(tmp_path):
    program("liblinear-train")
    command = "liblinear-train -s 3 -c {C} -e 1e-6 {data} {model}"
    rows = run(tmp_path, f"{TOP}{MOONS}intercept = [false, true]\n{solver(command)}")
    assert rows.status.tolist() == ["optimal", "unsupported"]


def test_a_command_for_another_kernel_is_told_so(tmp_path):
    program("svm-train")
    (row,) = run(tmp_path, TOP + MOONS + solver("svm-train {data} {model}")).itertuples()
    assert row.status == "unsupported" and "another machine or kernel" in row.message


def test_a_faulty_program_costs_one_row(tmp_path):
    (tmp_path / "my solver.py").write_text(SCRIPT)
    (tmp_path / "line.csv").write_text("x,y\n0,no\n2,yes\n")
    spec = TOP.replace("20", "2") + '[[problems]]\ndata = "line.csv"\n'
    start = f"'{sys.executable}' 'my solver.py'"
    for how in ("fails", "hangs", "garbles", "silent"):
        spec += solver(f"{start} {how} {{data}} {{model}}", how)
    spec += solver("no-such-program {data} {model}")
    spec += solver(f"""{start} "it's $HOME; *" {{data}} {{model}}""", "sound")
    rows = run(tmp_path, spec).fillna({"message": ""})
    assert rows.status.tolist() == ["failed", "time_limit", "failed", "failed", "failed", "optimal"]
    causes = ["bad luck", "stopped after 2 s", "no use", "wrote no model", "no program", ""]
    for cause, message in zip(causes, rows.message, strict=True):
        assert cause in message
    assert rows.iterations.isna().all()
    assert "spec/my solver.py" in experiment.bundle(tmp_path / "results", tmp_path / "study.zip")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train {data}", "needs {model}"),
        ("train {cost} {data} {model}", "{cost} is none of"),
        ("train 'open {data} {model}", "no closing quotation"),
    ],
)
def test_a_mistake_in_a_command_is_named_before_anything_runs(tmp_path, command, message):
    with pytest.raises(ValueError, match=rf"solvers\[1\]\.command.*{message}"):
        run(tmp_path, TOP + MOONS + solver(command, "mine"))


@pytest.mark.slow
def test_a_study_with_no_python_verifies_from_its_bundle(tmp_path, capsys):
    program("svm-train")
    ours = '[[solvers]]\nsolver = ["pegasos", "smo"]\n'
    rows = run(tmp_path, f"{TOP}seed = [0, 1]\npath = true\n{MOONS}{ours}{solver(LIBSVM)}")
    assert rows.label.tolist() == ["pegasos", "pegasos", "smo", "svm-train"]
    experiment.bundle(tmp_path / "results", tmp_path / "study.zip")
    zipfile.ZipFile(tmp_path / "study.zip").extractall(tmp_path / "elsewhere")
    outcome = experiment.verify(tmp_path / "elsewhere/results", run_code=True)
    assert outcome.ok and len(outcome.agreed) == 4
    assert LIBSVM in capsys.readouterr().err
    assert LIBSVM in (tmp_path / "elsewhere/README.md").read_text()
