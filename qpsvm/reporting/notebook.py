"""How a result shows itself in a notebook."""

from collections.abc import Mapping
from html import escape


def html_table(title: str, facts: Mapping[str, str]) -> str:
    """Return a table with a row for each fact. Names and values are shown as plain text."""
    left = 'style="text-align:left"'
    rows = "".join(
        f"<tr><td {left}>{escape(name)}</td><td {left}>{escape(value)}</td></tr>"
        for name, value in facts.items()
    )
    return f'<table><tr><th colspan="2" {left}>{escape(title)}</th></tr>{rows}</table>'
