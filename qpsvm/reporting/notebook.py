"""How a result shows itself in a notebook."""

from collections.abc import Mapping
from html import escape
from typing import Any


def html_table(title: str, facts: Mapping[str, str]) -> str:
    """Return a table with a row for each fact. Names and values are shown as plain text."""
    left = 'style="text-align:left"'
    rows = "".join(
        f"<tr><td {left}>{escape(name)}</td><td {left}>{escape(value)}</td></tr>"
        for name, value in facts.items()
    )
    return f'<table><tr><th colspan="2" {left}>{escape(title)}</th></tr>{rows}</table>'


def certificate_table(figures: Any) -> str:
    residuals = {name.replace("_", " "): f"{size:.1e}" for name, size in figures.residuals.items()}
    facts = {
        "primal P": f"{figures.primal:.10g}",
        "dual D": f"{figures.dual:.10g}",
        "relative gap": f"{figures.gap:.1e} ± {figures.rounding:.1e}",
        **residuals,
        "passes at a tolerance above": f"{figures.worst:.1e}",
        "kernel's validity": figures.kernel_check,
    }
    return html_table("Certificate: D ≤ optimum ≤ P", facts)
