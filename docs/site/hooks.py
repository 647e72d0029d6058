"""Make a site of the Markdown pages, which are written to be read in the repository too.

The site has the repository's own layout, so the pages' links need hardly any change. It takes each
page of the menu, and every file that one of them links to. Source code is shown as a page.
"""

import posixpath
import re
import runpy
from pathlib import Path

from latex2mathml.converter import convert
from mkdocs.structure.files import File, Files, InclusionLevel

ROOT = Path(__file__).parents[2]
REFERENCE = runpy.run_path(str(Path(__file__).with_name("reference.py")))["PAGES"]
_LINK = re.compile(r"(?<=\]\()(?!https?:)[^)#\s]+")
_LANGUAGES = {".py": "python", ".toml": "toml", ".yml": "yaml", ".txt": "text"}
_FORMULA = re.compile(r"```math\n(?P<block>.*?)\n```|\$`(?P<inline>.*?)`\$", re.DOTALL)


def on_files(files, config):
    in_menu = list(_paths_in(config.nav))
    found, waiting = {}, [*in_menu, *config.extra_css]
    while waiting:
        if (path := waiting.pop()) in found or not (path in REFERENCE or (ROOT / path).is_file()):
            continue  # MkDocs reports a link to a missing file
        found[path] = file = _file(path, config)
        if file.is_documentation_page() and path not in in_menu:
            file.inclusion = InclusionLevel.NOT_IN_NAV
        if path.endswith(".md"):
            for target in _LINK.findall(file.content_string):
                waiting.append(posixpath.normpath(posixpath.join(path, "..", target)))
    of_theme = [file for file in files if file.src_dir != config.docs_dir]
    return Files([*of_theme, *found.values()])


def _paths_in(menu):
    if isinstance(menu, str):
        yield menu
    else:
        for entry in menu.values() if isinstance(menu, dict) else menu:
            yield from _paths_in(entry)


def _file(path, config):
    if path in REFERENCE:
        return File.generated(config, path, content=REFERENCE[path]())
    if language := _LANGUAGES.get(Path(path).suffix):
        source = (ROOT / path).read_text(encoding="utf-8")
        page = f"---\nsearch:\n  exclude: true\n---\n# `{path}`\n\n````{language}\n{source}````\n"
        return File.generated(config, f"{path}.md", content=page)
    # MkDocs leaves out a folder such as .github, unless it is told otherwise.
    place = path, str(ROOT), config.site_dir, config.use_directory_urls
    return File(*place, inclusion=InclusionLevel.INCLUDED)


def on_page_markdown(markdown, page, **_):
    if Path(page.file.src_uri.removesuffix(".md")).suffix in _LANGUAGES:
        return markdown
    markdown = _LINK.sub(lambda m: m[0] + ".md" * (Path(m[0]).suffix in _LANGUAGES), markdown)
    return _FORMULA.sub(_as_mathml, markdown)


def _as_mathml(formula):
    """Browsers set MathML themselves, so the site needs no script from elsewhere."""
    latex = re.sub(
        r"\\[lr]Vert", r"\\|", formula["inline"] or formula["block"]
    )  # they would stretch
    if formula["inline"]:
        return f"<span>{convert(latex)}</span>"  # alone, it would end a paragraph
    latex = re.sub(r"\\(min|max)_", r"\\\1\\limits_", latex)
    return f'<div class="formula">{convert(latex, display="block")}</div>'
