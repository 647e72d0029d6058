"""An outside program as a contestant. It reads LIBSVM's data format, and writes a model file."""

from __future__ import annotations

import hashlib
import math
import os
import re
import shlex
import shutil
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from scipy import sparse

from qpsvm.errors import SolverFailedError
from qpsvm.io.models.model_file import load
from qpsvm.kernels.names import KERNELS, describe
from qpsvm.problems.base import BaseProblem
from qpsvm.problems.parameters import NEUTRAL
from qpsvm.problems.tasks import CLASSIFICATION
from qpsvm.results.answer import Answer
from qpsvm.results.as_answer import as_answer
from qpsvm.results.model import Model
from qpsvm.solvers.run import Run
from qpsvm.worker import ProcessTree, Stopped, kill_marked, new_mark

COMMAND = "command"  # the solver's name in a study's rows
ABSENT = "absent"  # the solver's status if the program is not installed
_PLACEHOLDER = re.compile(r"\{(\w+)\}")
_PLACEHOLDERS = (
    "data", "model", "C", "nu", "epsilon", "gamma", "degree", "coef0", "svm_type", "kernel_type",
    "tol", "seed", "time_limit",
)  # fmt: skip
# In the order of svm-train's -s and -t.
_SVM_TYPES = "svc", "nu-svc", "one-class", "svr", "nu-svr"
_KERNEL_TYPES = "linear", "poly", "rbf", "sigmoid"
# One command may serve problems with and without these. LIBSVM ignores those that do not apply.
_WHERE_UNUSED = {"C": 1, "nu": 0.5, "epsilon": 0, "gamma": 1, "degree": 3, "coef0": 0}
_ITERATIONS = re.compile(r"#iter = (\d+)")  # as LIBSVM and LIBLINEAR print them
_TAIL_BYTES, _MESSAGE_LETTERS = 4096, 200  # of what the program printed


class AnotherProblemError(ValueError):
    """The program cannot solve this problem, as its model shows. That is no failure."""


def arguments_of(command: str, options: dict[str, Any]) -> list[str]:
    """Split a command at spaces outside quotes, before any value is put in."""
    lexer = shlex.shlex(command, posix=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    lexer.escape = ""  # a backslash belongs to a Windows path
    try:
        arguments = list(lexer)
    except ValueError as error:
        raise ValueError(f"{str(error).lower()} in {command!r}") from None
    used, known = _PLACEHOLDER.findall(command), [*_PLACEHOLDERS, *options]
    for name in used:
        if name not in known:
            raise ValueError(f"{{{name}}} is none of {', '.join(known)}")
    for name in ("data", "model", *options):
        if name not in used:
            raise ValueError(f"it needs {{{name}}} somewhere")
    return arguments


def find_program(name: str, folder: Path) -> Path | None:
    """Look for a bare name only on PATH, so that no file of a study can pass for `svm-train`."""
    if os.path.dirname(name):
        return (folder / name).absolute() if (folder / name).is_file() else None
    found = shutil.which(name)
    # Windows looks in the current folder first, which may be an unpacked bundle.
    return Path(found) if found and os.path.isabs(found) else None


def why_not_written(problem: BaseProblem) -> str | None:
    """Return why a data file and a command cannot state this problem, or None if they can."""
    if type(problem.kernel) not in [KERNELS[name] for name in _KERNEL_TYPES]:
        return f"a program's model has one of the kernels {', '.join(_KERNEL_TYPES)}"
    is_weighted = (problem.sample_weight != 1).any()
    if is_weighted or problem.constraints or problem.machine not in _SVM_TYPES:
        return "a program's data file holds no weights, constraints or terms of your own"
    return None


class Program:
    """A contestant whose clock runs only while the program does."""

    def __init__(self, arguments: list[str], folder: Path, scratch: Path) -> None:
        self.arguments, self.scratch = arguments, scratch
        self.folder = folder if folder.is_dir() else scratch  # another machine may not have it
        self.executable = self._find(arguments[0])
        self.digest = hashlib.sha256(Path(self.executable).read_bytes()).hexdigest()[:16]

    def _find(self, name: str) -> str:
        if (found := find_program(name, self.folder)) is None:
            advice = (
                f"; for the file beside the spec, write ./{name}" * (self.folder / name).is_file()
            )
            raise SolverFailedError(f"there is no program {name}{advice}", ABSENT)
        if not os.access(found, os.X_OK):  # unpacking a bundle may lose the mode
            found = Path(shutil.copy(found, self.scratch / "program"))
            found.chmod(0o700)
        return str(found)

    def solve(self, problem: BaseProblem, run: Run) -> Answer:
        kernel, model = describe(problem.kernel), self.scratch / "model"
        known = _WHERE_UNUSED | problem.parameters | kernel
        known |= {"tol": run.tol, "seed": run.seed, "time_limit": run.time_limit} | run.options
        known["svm_type"] = _SVM_TYPES.index(problem.machine)
        known["kernel_type"] = _KERNEL_TYPES.index(kernel["name"])
        used = _PLACEHOLDER.findall(" ".join(self.arguments))
        run.record_options({name: known[name] for name in used if name not in ("data", "model")})

        model.unlink(missing_ok=True)
        known |= {"data": self.scratch / "data", "model": model}
        arguments = [_PLACEHOLDER.sub(lambda m: str(known[m[1]]), a) for a in self.arguments[1:]]
        printed = self._run(arguments, run)
        run.iterations = sum(map(int, _ITERATIONS.findall(printed)))
        if not model.is_file() or not model.stat().st_size:
            raise self._failure("wrote no model", printed)
        with run.phase("certificate"):
            return replace(self._answer(problem, model), status="returned")

    def _run(self, arguments: list[str], run: Run) -> str:
        """Run the program to its end, and return the last of what it printed."""
        time_limit = run.time_limit or math.inf
        with open(self.scratch / "printed", "w+b") as output:
            mark, before, started = new_mark(), os.times(), time.perf_counter()
            process = subprocess.Popen(
                [self.executable, *arguments], cwd=self.folder, stdin=subprocess.DEVNULL,
                stdout=output, stderr=subprocess.STDOUT, env=os.environ | mark,
            )  # fmt: skip
            # A wait with a timeout polls, which would round the time up.
            timer = threading.Timer(time_limit, lambda: ProcessTree(process.pid).kill())
            timer.start()
            code = process.wait()
            run.seconds["solver"] = time.perf_counter() - started
            timer.cancel()
            # These two are the children's times, which Windows leaves at 0.
            spent = sum(os.times()[2:4]) - sum(before[2:4])
            run.cpu_seconds["solver"] = spent if os.name == "posix" else math.nan
            kill_marked(mark)  # what it left running would disturb the next run's time
            output.seek(max(output.seek(0, os.SEEK_END) - _TAIL_BYTES, 0))
            printed = output.read().decode(errors="replace")
        if run.seconds["solver"] >= time_limit:
            raise Stopped("time_limit", f"stopped after {time_limit:g} s")
        if code != 0:
            raise self._failure(f"ended with code {code}", printed)
        return printed

    def _failure(self, what: str, printed: str) -> SolverFailedError:
        words = " ".join(printed.replace(f"{self.scratch}{os.sep}", "").split())
        if len(words) > 2 * _MESSAGE_LETTERS:
            words = f"{words[:_MESSAGE_LETTERS]} ... {words[-_MESSAGE_LETTERS:]}"
        return SolverFailedError(f"{self.arguments[0]} {what}" + (f": {words}" if words else ""))

    def _answer(self, problem: BaseProblem, path: Path) -> Answer:
        try:
            saved = load(path, ranges="none")
        except ValueError as error:
            raise self._failure("wrote a file that is no use", str(error)) from None
        if "-R" in self.arguments and saved.parameters.get("intercept_scaling"):
            # With this flag LIBLINEAR leaves b out of the penalty. Its file does not say so.
            stated = {k: v for k, v in saved.parameters.items() if not k.startswith("intercept")}
            saved = replace(saved, parameters=stated | {"intercept": True})
        if reason := self._other_problem(problem, saved):
            raise AnotherProblemError(reason)
        if problem.task is CLASSIFICATION:  # the data file has the labels as ±1
            problem = problem.replace(y=problem.y)
        try:
            return as_answer(problem, saved)
        except ValueError as error:
            raise self._failure("did not solve this problem", str(error)) from None

    def _other_problem(self, problem: BaseProblem, saved: Model) -> str | None:
        """Return how the problem that the model solves differs from this one, if that shows."""
        stated, wanted = saved.parameters, problem.parameters
        if problem.intercept and stated.get("intercept") is False:
            return "LIBLINEAR's intercept is free only with -B 1 -R"
        has_intercept = any(function.b for function in saved.functions) and not problem.intercept
        if has_intercept or "intercept_scaling" in stated:
            return "its model has an intercept, and the problem has none"
        if saved.task is not problem.task or type(saved.kernel) is not type(problem.kernel):
            return "its model is of another machine or kernel"
        # LIBLINEAR's file names its loss. LIBSVM's does not, but svm-train has only the hinge.
        if stated or Path(self.arguments[0]).stem == "svm-train":
            for name, default in (NEUTRAL | {"squared": False}).items():
                if stated.get(name, default) != wanted.get(name, default):
                    return f"its loss or penalty is not the problem's, in {name}"
        return None


@contextmanager
def program_on(problem: BaseProblem, arguments: list[str], folder: Path) -> Iterator[Program]:
    """Yield the program, with the problem's data written for it."""
    with TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        program = Program(arguments, folder, Path(scratch))
        X = sparse.csr_array(problem.X)
        with open(Path(scratch, "data"), "w", encoding="ascii") as file:
            # scikit-learn's writer keeps 16 digits, which would change the problem.
            for label, (start, end) in zip(problem.y.tolist(), pairwise(X.indptr), strict=True):
                entries = zip(
                    X.indices[start:end].tolist(), X.data[start:end].tolist(), strict=True
                )
                print(f"{label:.17g}", *(f"{j + 1}:{value!r}" for j, value in entries), file=file)
        yield program
