"""Words for output: plurals, and symbols in letters where they cannot be shown."""

from __future__ import annotations

import sys
import unicodedata

_SPELLINGS = {
    "≤": "<=", "≥": ">=", "≠": "!=", "≈": "~", "±": "+/-", "∓": "-/+", "×": "x", "·": ".", "−": "-",
    "‖": "||", "²": "^2", "½": "1/2", "∞": "inf", "Σ": "sum ", "ᵢ": "_i", "ⱼ": "_j", "₁": "_1",
    "₂": "_2", "ᵀ": "^T", "√": "sqrt", "→": "->",
}  # fmt: skip


def for_stdout(text: str) -> str:
    """Return text that `print` can write. Redirected output on Windows is cp1252, with no α."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    lacking = {symbol for symbol in set(text) if not symbol.encode(encoding, "ignore")}
    return text.translate({ord(symbol): _spelling(symbol) for symbol in lacking})


def _spelling(symbol: str) -> str:
    name = unicodedata.name(symbol, "")
    if symbol not in _SPELLINGS and name.startswith("GREEK"):
        return name.split()[-1].lower()
    return _SPELLINGS.get(symbol, symbol.encode("ascii", "backslashreplace").decode())


def counted(count: int, noun: str) -> str:
    """Return "1 row" or "2 rows"."""
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"
