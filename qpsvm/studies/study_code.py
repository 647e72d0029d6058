"""The code that a spec names. A stranger's spec may name anything, so it runs only when asked."""

from __future__ import annotations

import sys
from pathlib import Path

from qpsvm.studies.run.programs import arguments_of, find_program
from qpsvm.studies.spec.parse import parse_spec
from qpsvm.studies.spec.records import Contestant


def code_of(contestant: Contestant, home: Path | None = None) -> str | None:
    """Say what a contestant runs of its own. With the spec's folder, name the program too."""
    if contestant.command is not None:
        name = arguments_of(contestant.command, contestant.options)[0]
        found = "" if home is None else f", with {find_program(name, home) or f'no {name} here'}"
        options = f" and the options {contestant.options}" if contestant.options else ""
        return f"the command {contestant.command}{found}{options}"
    if ":" in contestant.solver:
        return f"the function {contestant.solver}"
    if "file" in repr(contestant.options).lower():  # SCS and HiGHS write wherever they are told
        return f"{contestant.solver} with the options {contestant.options}"
    return None


def code_in(spec: str, home: Path | None = None) -> list[str]:
    """List all the code of a spec, with no character that could hide a part of it."""
    study = parse_spec(spec)
    solvers = [] if study.score else study.contestants
    found = [f"the function {case.build}" for case in study.cases if case.build]
    named = [*study.scores, *(model.estimator for model in study.contestants if study.score)]
    found += [f"the function {name}" for name in named if name and ":" in name]
    found += filter(None, (code_of(contestant, home) for contestant in solvers))
    return [words if words.isprintable() else repr(words) for words in dict.fromkeys(found)]


def announce_code(spec: str, home: Path, is_run: bool) -> None:
    start = "This study runs" if is_run else "Not run without --run-code:"
    for words in code_in(spec, home):
        print(start, words, file=sys.stderr, flush=True)
