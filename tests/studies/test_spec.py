import pytest

from qpsvm import experiment
from qpsvm.studies.spec.parse import parse_spec

GOOD = 'tiers = [1e-3]\n[[problems]]\ndata = "moons"\n[[solvers]]\nsolver = "smo"\n'


@pytest.fixture
def runs(tmp_path):
    def plan(text, **options):
        (tmp_path / "s.toml").write_text(text)
        return experiment.planned_runs(tmp_path / "s.toml", **options)

    return plan


def test_grids_cross_and_skip_what_does_not_exist(runs):
    text = """
    tiers = [1e-3, 1e-6]
    form = ["primal", "dual"]
    solvers = ["smo", "osqp", { solver = "scs", decompose = [false, true] }]
    [[problems]]
    data = "iris"
    classes = [0, 1]
    kernel = ["linear", "rbf"]
    gamma = [1, 2]
    C = [1, "hard"]
    """
    assert len(runs(text)) == (2 + 4) * (1 + 2 + 3) * 2
    assert runs(text, only=["linear hard*osqp*0.001", "absent"]) == [
        "iris linear hard / osqp primal / 0.001",
        "iris linear hard / osqp dual / 0.001",
    ]


def test_a_parameter_varies_only_in_the_machines_that_have_it(runs):
    grid = 'machine = ["svc", "nu-svr", "one-class"]\nsquared = [false, true]\nnu = [0.2, 1]'
    assert [name.split(" / ")[0] for name in runs(GOOD.replace('"moons"', f'"moons"\n{grid}'))] == [
        "moons svc no-squared",
        "moons svc +squared",
        "moons nu-svr nu=0.2",
        "moons nu-svr nu=1",
        "moons one-class nu=0.2",
        "moons one-class nu=1",
    ]


def test_a_grid_over_options_leaves_a_list_in_options_alone():
    solver = '"mine:f"\noptions = { steps = [1, 2] }\ngrid = { rho = [0.1, 1] }'
    contestants = parse_spec(GOOD.replace('"smo"', solver)).contestants
    assert {entry.label: entry.options for entry in contestants} == {
        "mine:f rho=0.1": {"steps": [1, 2], "rho": 0.1},
        "mine:f rho=1": {"steps": [1, 2], "rho": 1},
    }


def test_too_many_runs_are_refused_before_they_are_listed():
    many = list(range(1, 1001))
    spec = f"tiers = {[k / 2000 for k in many]}\nsolvers = ['smo']\n"
    with pytest.raises(ValueError, match="up to 1,000,000,000 runs"):
        parse_spec(spec + f"problems = [{{ data = 'moons', C = {many}, multiply = {many} }}]")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("tiers", "tier", "tier: unknown key; did you mean tiers"),
        ("[1e-3]", "[2]", "tiers must be a number between"),
        ('"moons"', '"moons"\nC = [1, -1]', r"problems\[1\].C must be"),
        ('"moons"', '"moons"\nC = []', r"problems\[1\].C must be"),
        ('"moons"', '"moons"\nmachine = "svm"', r"problems\[1\].machine must be one of"),
        ('"moons"', '"moons"\nnu = 0.5', r"problems\[1\].nu: the machine svc has none"),
        ('"moons"', '"moons"\nmachine = "nu-svc"\nC = 1', r"problems\[1\].C: the machine"),
        ('"moons"', '"moons"\nmachine = "svr"\nepsilon = -1', r"problems\[1\].epsilon must"),
        ('"moons"', '"moons"\nmachine = "nu-svr"\nC = "hard"', r"problems\[1\]: .*no hard margin"),
        ('"moons"', '"moons"\ngamma = 1', r"problems\[1\].gamma"),
        ('"moons"', '"moons"\ntest = "absent"', r"problems\[1\]: absent is neither"),
        ('"moons"', '"moons"\ntest = "xor:d=3"', "number of features"),
        ('"moons"', '"iris"\nclasses = "0,1"\ntest = ["iris", "wine"]', r"problems\[1\].test"),
        ('"smo"', '"svc"\npresolve = true', r"solvers\[1\].presolve"),
        ('"moons"', '"iris"', r"problems\[1\]: iris has 3 classes"),
        ('"moons"', '"moons"\n[[problems]]\ndata = "moons"', "both called 'moons'"),
        ('"smo"', '"smo"\nrepeats = 2', r"solvers\[1\].repeats.*at the top"),
        ('"smo"', '"smo"\nform = "primal"', r"solvers\[1\].form"),
        ('"smo"', '"simplex"', r"solvers\[1\]: unknown solver"),
        ('"smo"', '"mine:solve"', r"solvers\[1\].*mine.py"),
        ('"smo"', '"svc"\noptions = { cache = 1 }', r"solvers\[1\].*cache"),
        ("[[solvers]]", "[[solver]]", "solvers: the spec needs"),
        ('"smo"', '"smo"\nfiles = ["lib.so"]', r"solvers\[1\]: files: there is no"),
        ('"smo"', '"osqp"\ngrid = { rho = 1 }', r"solvers\[1\].grid must be a table of lists"),
        ('"moons"', '"moons"\nsplit = 1\ntest = "moons"', r"problems\[1\].split goes with"),
        ("=", "", "not valid TOML"),
    ],
)
def test_a_mistake_is_named_with_its_key(runs, old, new, message):
    with pytest.raises(ValueError, match=message):
        runs(GOOD.replace(old, new))
