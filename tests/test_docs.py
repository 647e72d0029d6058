"""The docs' examples run as written, and their links lead somewhere.

To draw the worked examples' pictures again, run this file with QPSVM_REDRAW=1.
"""

import doctest
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from matplotlib import pyplot
from PIL import Image

from experiments import tables
from qpsvm import experiment
from tests.helpers import HERE
from tests.io.test_categories import people

ROOT = HERE.parent
PAGES = [ROOT / "README.md", ROOT / "experiments/README.md", *sorted(ROOT.glob("docs/**/*.md"))]
PAGES_WITH_CODE = [page for page in PAGES if "```py" in page.read_text(encoding="utf-8")]
PAGES_WITH_COMMANDS = [page for page in PAGES if "\nqpsvm " in page.read_text(encoding="utf-8")]
STEP = re.compile(r"```(python|pycon)\n(.*?)```|\]\((images/[\w-]+\.png)\)", re.DOTALL)


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def outline(figure):
    """Return a figure's words and the range of its data. Unlike pixels, these need no font."""
    ax = figure.axes[0]
    legends = [*figure.legends, *filter(None, [ax.get_legend()])]
    texts = [*ax.texts, *(text for legend in legends for text in legend.get_texts())]
    words = [ax.get_title(), ax.get_xlabel(), ax.get_ylabel(), *(t.get_text() for t in texts)]
    return {"words": " ".join(words).split(), "range": ax.dataLim.extents.tolist()}


def check_picture(path):
    """Compare the figure just drawn with the outline that is stored in its picture."""
    drawn = outline(pyplot.gcf())
    if os.environ.get("QPSVM_REDRAW"):
        pyplot.savefig(path, dpi=90, metadata={"Description": json.dumps(drawn)})
    pyplot.close("all")
    with Image.open(path) as picture:
        stored = json.loads(picture.info["Description"])
    assert drawn["words"] == stored["words"], path.name
    assert drawn["range"] == pytest.approx(stored["range"], rel=0.05, abs=1e-6), path.name


def check_session(session, names, page):
    """Run the lines after >>>, and compare what they print with what the page shows."""
    session = re.sub(r"\n+", "\n", session)  # doctest would end an output at a blank line
    test = doctest.DocTestParser().get_doctest(session, {}, page.name, str(page), 0)
    test.globs = names
    runner = doctest.DocTestRunner(False, optionflags=doctest.NORMALIZE_WHITESPACE)
    assert runner.run(test, clear_globs=False).failed == 0


@pytest.mark.parametrize("page", PAGES_WITH_CODE, ids=lambda page: page.name)
def test_examples_run_and_give_what_the_page_shows(page):
    names = {}
    for language, code, picture in STEP.findall(page.read_text(encoding="utf-8")):
        if picture:
            check_picture(page.parent / picture)
        elif language == "pycon":
            check_session(code, names, page)
        else:
            exec(compile(code, str(page), "exec"), names)
    pyplot.close("all")


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES_WITH_COMMANDS, ids=lambda page: page.name)
def test_commands_run(page, cli):
    for spec in blocks(page, "toml")[:1]:
        Path("study.toml").write_text(spec)
    for line in "".join(blocks(page, "sh")).splitlines():
        if line.startswith("qpsvm "):
            code, _, err = cli("", *shlex.split(line)[1:])
            has_answer = " -w " in line or " --answers " in line
            assert code == has_answer, (line, err)  # each example of marking has a wrong answer
        elif ".venv" not in line:  # CI itself runs the README's two commands
            subprocess.run(line, shell=True, check=True)


@pytest.mark.filterwarnings("ignore:.*indicator")
def test_the_example_specs_are_valid(tmp_path):
    counts = []
    (tmp_path / "mine.py").write_text(blocks(ROOT / "docs/experiments.md", "python")[0])
    people(gaps=False).to_csv(tmp_path / "loans.csv", index=False)
    for spec in (spec for page in PAGES for spec in blocks(page, "toml")):
        (tmp_path / "study.toml").write_text(spec)
        counts.append(len(experiment.planned_runs(tmp_path / "study.toml")))
    assert counts == [3, 10, 10, 5]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
    for name, anchor in re.findall(r"\]\(([\w./-]*)#([^)]+)", page.read_text(encoding="utf-8")):
        text = (page.parent / (name or page.name)).read_text(encoding="utf-8").lower()
        titles = [re.sub(r"[^\w -]", "", title) for title in re.findall(r"(?m)^#+ (.*)", text)]
        assert anchor in [title.replace(" ", "-") for title in titles], (name, anchor)


def test_the_readme_tables_are_those_of_the_stored_studies():
    for page, count in zip(tables.PAGES, (1, 5), strict=True):
        text = page.read_text(encoding="utf-8")
        assert text.count("<!-- experiments/tables.py") == count
        assert tables.updated(text) == text, "run python -m experiments.tables"


@pytest.mark.slow
def test_the_lecture_runs_without_compiling_a_solver(tmp_path, monkeypatch):
    nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    monkeypatch.delenv("MPLBACKEND", raising=False)
    book = nbclient.execute(nbformat.read(ROOT / "docs/lecture.ipynb", 4), cwd=str(tmp_path))
    outputs = [output for cell in book.cells for output in cell.get("outputs", [])]
    assert sum("image/png" in output.get("data", {}) for output in outputs) == 5
    assert not [output for output in outputs if output.get("name") == "stderr"]
    assert "missing ½" in outputs[-1]["data"]["text/plain"]
    assert (
        len(list(tmp_path.rglob("*.nbi"))) <= 2
    )  # short loops that evaluate f on a picture's grid


@pytest.mark.slow
def test_a_broken_link_fails_the_sites_build(tmp_path):
    pytest.importorskip("mkdocs")
    shutil.copytree(ROOT / "docs/site", tmp_path / "docs/site")
    settings = (ROOT / "mkdocs.yml").read_text().partition("nav:")[0]
    (tmp_path / "mkdocs.yml").write_text(f"{settings}nav: [README.md]\n")
    command = [sys.executable, "-m", "mkdocs", "build"]
    for target, code in (("docs/site/hooks.py", 0), ("docs/absent.md", 1), ("#absent", 1)):
        (tmp_path / "README.md").write_text(f"# Home\n\n[A link]({target}) and $`x_i`$")
        assert subprocess.run(command, cwd=tmp_path, capture_output=True).returncode == code
    assert "<msub>" in (tmp_path / "site/index.html").read_text(encoding="utf-8")
