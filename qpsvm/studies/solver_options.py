"""What each solver was really handed: its options, and whether it got a tolerance and limits."""

from __future__ import annotations

from typing import Any

Record = dict[str, Any]

_LIMITS = {
    "got_tolerance": "tolerance",
    "got_iteration_limit": "iteration limit",
    "got_time_limit": "time limit",
}
# qpsvm 0.1 stored no options. This is what it handed over, so it must not follow later changes:
# the names of the tolerances, the iteration limit, and the name of the time limit.
_HANDED_IN_0_1: dict[str, tuple[tuple[str, ...], dict[str, int], str | None]] = {
    "osqp": (("eps_abs", "eps_rel"), {"max_iter": 20_000}, "time_limit"),
    "ecos": (("abstol", "reltol", "feastol"), {"max_iters": 100}, None),
    "scs": (("eps_abs", "eps_rel"), {"max_iters": 20_000}, "time_limit_secs"),
    "clarabel": (("tol_gap_abs", "tol_gap_rel", "tol_feas"), {"max_iter": 200}, "time_limit"),
    "piqp": (
        ("eps_abs", "eps_rel", "eps_duality_gap_abs", "eps_duality_gap_rel"),
        {"max_iter": 250},
        None,
    ),
    "highs": ((), {"qp_iteration_limit": 100_000}, "time_limit"),
    "svc": (("tol",), {}, None),
}
_NATIVE_IN_0_1 = ("auto", "smo", "interior-point")


def handed_in_0_1(record: Record, spec_options: Record, time_limit: float) -> Record:
    """Return the fields about its options that a row of qpsvm 0.1 would have today."""
    solver = record["solver"]
    if ":" in solver:  # a function got what it named, which the row does not say
        return {"options": spec_options} if spec_options else {}
    if solver in _NATIVE_IN_0_1:
        options = {"tol": record["tolerance"], "time_limit": time_limit}
        return {"options": options} | dict.fromkeys(_LIMITS, True)
    tolerances, iterations, time_option = _HANDED_IN_0_1.get(solver, ((), {}, None))
    options = dict.fromkeys(tolerances, record["tolerance"]) | iterations
    if time_option:
        options[time_option] = time_limit
    fields: Record = {}
    if solver == "osqp":  # CVXPY turned it on, unless the spec said otherwise
        polish = spec_options.get("polishing", spec_options.get("polish", True))
        options["polishing"] = fields["solver_polish"] = bool(polish)
    fields["options"] = options | spec_options
    if solver in _HANDED_IN_0_1 or not spec_options:
        given = map(bool, (tolerances, iterations or "max_iter" in spec_options, time_option))
        fields |= dict(zip(_LIMITS, given, strict=True))
    return fields


def missing_limits(records: list[Record]) -> list[str]:
    """Return which of a tolerance, an iteration limit and a time limit some run was not given."""
    return [
        words for field, words in _LIMITS.items() if any(r.get(field) is False for r in records)
    ]


def options_in_words(records: list[Record]) -> list[str]:
    """Return each option of one solver's runs as name=value, with TOL for the tolerance."""
    with_options = [record for record in records if record.get("options")]
    words = []
    for name in dict.fromkeys(name for record in with_options for name in record["options"]):
        runs = [record for record in with_options if name in record["options"]]
        values = [record["options"][name] for record in runs]
        is_tolerance = values == [record["tolerance"] for record in runs]
        words.append(f"{name}={'TOL' if is_tolerance else _values_in_words(values)}")
    return words


def _values_in_words(values: list[Any]) -> str:
    if not all(type(value) in (int, float) for value in values):
        return " or ".join(dict.fromkeys(map(str, values)))
    low, high = (f"{v:g}" if isinstance(v, float) else str(v) for v in (min(values), max(values)))
    return low if low == high else f"{low} to {high}"
