"""Write a study's report from its stored rows alone."""

from __future__ import annotations

import base64
import html
import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from matplotlib import rc_context

from qpsvm.fit.tuning import TUNABLE
from qpsvm.reporting.output_files import FIGURE_METADATA
from qpsvm.reporting.tables import Page, TextTable, for_spreadsheet, markdown_text, to_csv
from qpsvm.studies.report import paper
from qpsvm.studies.report.accuracy import AccuracyReport
from qpsvm.studies.report.details import detail_tables
from qpsvm.studies.report.figures import figures
from qpsvm.studies.report.folder import replace_report
from qpsvm.studies.report.notes import caveats, method_notes
from qpsvm.studies.report.panels import PRINT_SETTINGS, WIDTH_INCHES
from qpsvm.studies.report.paper import CaptionedFigure, CaptionedTable
from qpsvm.studies.report.summaries import options_tables, problem_tables, summary_tables
from qpsvm.studies.results import Results

_DOTS_PER_INCH = 150
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; max-width: 70rem; margin: 2rem auto; padding: 0 1rem }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .2rem .7rem } thead { border-bottom: 1px solid }
tbody tr:nth-child(even) { background: #f3f3f3 }
img { max-width: 100%; margin: 1rem 0 } div, pre { overflow-x: auto } h3 { margin-bottom: .3rem }
"""


def summary_page(results: Results) -> Page:
    if results.manifest.get("score"):
        return AccuracyReport(results).page()
    tables = [*summary_tables(results), *options_tables(results)]
    parts: list[str | TextTable] = []
    for item in tables:
        parts += [item.caption, item.table]
    return Page([*parts, *caveats(results)])


def write_report(results: Results, folder: Path) -> None:
    if not results.records:
        raise ValueError("the study has no stored rows yet")
    if results.manifest.get("score"):
        tables = (report := AccuracyReport(results)).tables()
        return _write_files(folder, results, report.notes(), tables, tables[:1], {})
    summaries = [*problem_tables(results), *summary_tables(results), *options_tables(results)]
    # The page opens with the summary at the leading tier, and then the figures.
    stems = [f"summary-{answer}-{results.leading_tier:g}" for answer in results.answers]
    leading = [item for item in summaries if item.stem in stems]
    leading += [item for item in summaries if item.stem.startswith("problems")]
    notes, details = method_notes(results), list(detail_tables(results))
    _write_files(folder, results, notes, summaries, leading, _drawn(results), details)


def _write_files(
    folder: Path,
    results: Results,
    notes: list[str],
    summaries: list[CaptionedTable],
    leading: list[CaptionedTable],
    drawn: Mapping[CaptionedFigure, dict[str, bytes]],
    details: Sequence[CaptionedTable] = (),
) -> None:
    """Write the tables in every format. `leading` are those of the summaries that open the page."""
    manifest, math = results.manifest, results.presentation.math
    title, tables = manifest["title"], [*summaries, *details]
    others = [item for item in tables if item not in leading]
    texts = {
        "results.csv": for_spreadsheet(_csv(results)),
        "tables.md": _markdown(title, notes, tables),
        "tables.tex": paper.all_tables(tables),
        "page.tex": paper.page(title, notes, [*leading, *drawn, *others], math),
        "report.html": _html(manifest, notes, summaries, drawn, details),
    }
    texts |= {f"tables/{item.stem}.tex": paper.table_float(item) for item in tables}
    files = {name: text.encode() for name, text in texts.items()}
    for item, by_suffix in drawn.items():
        files |= {item.stem + suffix: content for suffix, content in by_suffix.items()}
    replace_report(folder, files)


def _csv(results: Results) -> str:
    """An accuracy study's further scores and chosen parameters each get a column."""
    further = [
        record.get("scores", {}) | {f"chosen {k}": v for k, v in record.get("chosen", {}).items()}
        for record in results.records
    ]
    names = dict.fromkeys(name for row in further for name in row)
    columns = [*results.columns, *(n for n in names if n.removeprefix("chosen ") not in TUNABLE)]
    return to_csv((a | b for a, b in zip(results.records, further, strict=True)), columns)


def _drawn(results: Results) -> dict[CaptionedFigure, dict[str, bytes]]:
    """Return the content of each figure's files, by their suffix."""
    drawn: dict[CaptionedFigure, dict[str, bytes]] = {}
    with rc_context(PRINT_SETTINGS):
        for stem, caption, figure in figures(results):
            # The layout costs as much as a drawing, so it is done once and not for each file.
            figure.get_layout_engine().execute(figure)  # type: ignore[union-attr]
            figure.set_layout_engine(None)
            columns = 2 if figure.get_figwidth() > WIDTH_INCHES[1] else 1
            files = drawn[CaptionedFigure(stem, caption, columns)] = {}
            for suffix in (".png", ".pdf"):
                content, metadata = io.BytesIO(), FIGURE_METADATA[suffix]
                figure.savefig(content, format=suffix[1:], dpi=_DOTS_PER_INCH, metadata=metadata)
                files[suffix] = content.getvalue()
    return drawn


def _markdown(title: str, notes: list[str], tables: list[CaptionedTable]) -> str:
    sections = []
    for item in tables:
        heading, _, rest = item.caption.partition(". ")
        parts = [f"## {heading.removesuffix('.')}", rest, item.table.markdown()]
        sections += [part for part in parts if part]
    return "\n\n".join([f"# {markdown_text(title)}", *map(markdown_text, notes), *sections]) + "\n"


def _html(
    manifest: dict[str, Any],
    notes: list[str],
    summaries: list[CaptionedTable],
    drawn: Mapping[CaptionedFigure, dict[str, bytes]],
    details: Sequence[CaptionedTable],
) -> str:
    def section(item: CaptionedTable) -> str:
        return f"<h3>{html.escape(item.caption)}</h3>\n<div>{item.table.html()}</div>"

    def image(item: CaptionedFigure) -> str:
        png = base64.b64encode(drawn[item][".png"]).decode()
        caption = f"<h3>{html.escape(item.caption)}</h3>"
        return f'{caption}\n<img alt="{item.stem}" src="data:image/png;base64,{png}">'

    title = html.escape(manifest["title"])
    hashes = [
        [str(p[key]) for key in ("problem", "data_hash", "n", "d")] for p in manifest["problems"]
    ]
    data = TextTable(["problem", "hash of the parsed data", "n", "d"], hashes, 2)
    lines = [
        '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{title}</title>\n<style>{_STYLE}</style>\n<h1>{title}</h1>",
        *(f"<p>{html.escape(note)}</p>" for note in notes),
        "<h2>Summary</h2>",
        *map(section, summaries),
        *["<h2>Figures</h2>"] * bool(drawn),
        *map(image, drawn),
        *["<h2>By problem</h2>"] * bool(details),
        *map(section, details),
        "<h2>Provenance</h2>",
        section(CaptionedTable("data", "Data", data)),
        f"<h3>Spec</h3>\n<pre>{html.escape(manifest['spec'])}</pre>\n</html>\n",
    ]
    return "\n".join(lines)
