"""Tables for print: bold cells, broken headings, Greek letters, and mathematics on request."""

from qpsvm.reporting.tables import TextTable, latex_text


def test_the_marked_cell_is_bold_in_every_format_that_can_be():
    table = TextTable(["solver", "time"], [["a", "<1"], ["b", "2"]], bold=frozenset({(0, 1)}))
    assert r"a & \textbf{\textless{}1} \\" in table.latex()
    assert r"| a | **\<1** |" in table.markdown()
    assert "<strong>&lt;1</strong>" in table.html()
    assert table.latex().count("textbf") == table.html().count("<strong>") == 1


def test_a_long_heading_is_broken_between_words():
    table = TextTable(["solver", "mean time to certify"], [["a", "1"]], heading_width=10)
    assert r"mean time\\to certify" in table.latex()
    assert table.text().splitlines()[:2] == ["         mean time", "solver  to certify"]
    assert table.latex_width == len("solver  to certify  ")


def test_dollar_signs_are_mathematics_only_on_request():
    label = r"a_b $\rho_1$ λ 5$"
    assert latex_text(label, math=True) == r"a\_b $\rho_1$ $\lambda$ 5\ensuremath{\$}"
    assert r"\ensuremath{\$}\textbackslash{}rho\_1\ensuremath{\$}" in latex_text(label)
