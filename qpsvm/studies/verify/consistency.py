"""What a stored study must say of itself on any machine, before anything is run again."""

from __future__ import annotations

import math
from collections.abc import Iterator

from qpsvm.solvers.request import NATIVE
from qpsvm.studies.run.job import Row
from qpsvm.studies.verify.agreement import final_error


def contradictions_in_row(row: Row) -> Iterator[str]:
    """Yield the figures of a row that do not follow from its others."""
    if "raw_error" not in row and "polished_error" not in row:
        if row["status"] == "optimal":
            yield "it is called optimal, but has no answer"
        return
    final = "polished" if row["polish"] else "raw"
    needed = {"raw_gap", "raw_error", f"{final}_gap", f"{final}_error"}
    needed |= {"iterations"} if row["solver"] in NATIVE else set()  # others may not say
    if absent := (needed | {"primal", "dual", "rounding", "gap_scale"}) - row.keys():
        yield f"it has no {min(absent)}"
        return
    scale = row["gap_scale"]
    if 0 < scale < math.inf and row["primal"] < math.inf:
        gap = (row["primal"] - row["dual"]) / scale
        if not math.isclose(gap, row[f"{final}_gap"], rel_tol=1e-9):
            yield f"{final}_gap is {row[f'{final}_gap']:.6g}, but P and D make it {gap:.6g}"
    for answer in ("raw", final):
        error, gap = row[f"{answer}_error"], row[f"{answer}_gap"]
        if error < gap:
            yield f"{answer}_error is {error:.6g}, below the gap of {gap:.6g}"
    if row["status"] == "optimal" and final_error(row) > row["tolerance"]:
        yield f"it is called optimal, but its error is {final_error(row):.6g}"
    for point in row.get("points", []):
        if point.get("error", math.inf) < point["gap"]:
            yield f"at iteration {point['iteration']}, the error is below the gap"
        if point["iteration"] > row.get("iterations", 0) and row["status"] != "time_limit":
            yield f"its path goes on after its last iteration, {row.get('iterations', 0)}"
