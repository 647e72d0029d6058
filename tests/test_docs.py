"""The docs' examples run as written, and their links lead somewhere."""

import re

import pytest
from matplotlib import pyplot

from qpsvm import experiment
from qpsvm.studies.results import Results
from tests.helpers import HERE

ROOT = HERE.parent
PAGES = [ROOT / "README.md", ROOT / "experiments/README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_python_examples_run(page):
    exec(compile("\n".join(blocks(page, "python")), str(page), "exec"), {})
    pyplot.close("all")


def test_the_example_spec_is_valid(tmp_path):
    (tmp_path / "study.toml").write_text(blocks(ROOT / "docs/experiments.md", "toml")[0])
    assert len(experiment.planned_runs(tmp_path / "study.toml")) == 3 * 8 * 3


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_table_is_that_of_the_stored_study():
    results = Results.read(ROOT / "experiments/solvers")
    tiers = [results.summary("raw", tier) for tier in (1e-3, 1e-6, 1e-9)]
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    for row, name in enumerate(tiers[0].name):
        counts = " | ".join(str(tier.solved[row]) for tier in tiers)
        assert f"| {name} | {counts} | {tiers[1].seconds[row]:.3f} s |" in readme
