"""The docs' examples run as written, and their links lead somewhere.

To draw the worked examples' pictures again, run this file with QPSVM_REDRAW=1.
"""

import doctest
import json
import os
import re

import pytest
from matplotlib import pyplot
from PIL import Image

from experiments import tables
from qpsvm import experiment
from tests.helpers import HERE

ROOT = HERE.parent
PAGES = [ROOT / "README.md", ROOT / "experiments/README.md", *sorted(ROOT.glob("docs/**/*.md"))]
PAGES_WITH_CODE = [page for page in PAGES if "```py" in page.read_text(encoding="utf-8")]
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


def test_the_example_spec_is_valid(tmp_path):
    (tmp_path / "study.toml").write_text(blocks(ROOT / "docs/experiments.md", "toml")[0])
    assert len(experiment.planned_runs(tmp_path / "study.toml")) == 3 * 8 * 3


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_tables_are_those_of_the_stored_studies():
    for page, count in zip(tables.PAGES, (1, 3), strict=True):
        text = page.read_text(encoding="utf-8")
        assert text.count("<!-- experiments/tables.py") == count
        assert tables.updated(text) == text, "run python -m experiments.tables"
