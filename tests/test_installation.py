"""qpsvm runs where nothing can be written, and where Numba's JIT is switched off."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.helpers import HERE

# A loop of its own is compiled afresh whatever is in the cache, and takes little time.
LOOP = """
import numpy as np
from qpsvm.cli.output import announce_compilation
from qpsvm.numerics.compilation import compile_from_now_on, compiled, inlined
from qpsvm.numerics.simd import LANES, largest, load

@inlined
def square(x):
    return x * x

@compiled
def largest_square(values):
    return largest(square(load(values, 0)))

@compiled
def unused():
    pass

announce_compilation()
compile_from_now_on()
assert largest_square(np.linspace(-3, 2, LANES)) == 9
"""


def run(folder, script, **variables):
    """Run a script that must succeed, with warnings as errors. Return what it said on stderr."""
    (folder / "script.py").write_text(script, encoding="utf-8")
    done = subprocess.run(
        [sys.executable, "-W", "error::UserWarning", folder / "script.py"],
        env=os.environ | {"PYTHONPATH": str(HERE.parent)} | variables,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return done.stderr


@pytest.mark.skipif(sys.platform == "win32", reason="no variable moves the user's cache folder")
@pytest.mark.slow
def test_with_nowhere_to_write_it_runs_and_says_once_how_to_keep_the_code(tmp_path):
    # Permissions do not stop root, but nobody can make a folder where a file is.
    blocked = tmp_path / "__pycache__"
    blocked.touch()
    no_home = {"HOME": str(blocked), "XDG_CACHE_HOME": str(blocked)}
    with_a_worker = f"""{LOOP}
import subprocess, sys
if "worker" not in sys.argv:
    subprocess.run([sys.executable, __file__, "worker"], check=True)
"""
    said = run(tmp_path, with_a_worker, NUMBA_CACHE_DIR="", **no_home)
    assert said.count("set NUMBA_CACHE_DIR") == 1

    said = run(tmp_path, LOOP, NUMBA_CACHE_DIR=str(tmp_path / "kept"), **no_home)
    assert said == "Compiling the loops that this needs, which takes some seconds.\n"
    assert list((tmp_path / "kept").rglob("*largest_square*"))


def test_with_the_jit_switched_off_it_solves_and_leaves_other_code_uncompiled(tmp_path):
    script = f"""{LOOP}
import numba, qpsvm
solution = qpsvm.solve(qpsvm.Problem([[0.0], [2.0]], [-1, 1], C=10), "smo")
assert (solution.status, solution.w[0], solution.b) == ("optimal", 1, -1)
def theirs():
    pass
assert numba.njit(theirs) is theirs
"""
    run(tmp_path, script, NUMBA_DISABLE_JIT="1")


@pytest.mark.slow
def test_an_upgrade_of_inlined_code_reaches_the_cached_loops(tmp_path):
    package = shutil.copytree(
        HERE.parent / "qpsvm", tmp_path / "qpsvm", ignore=shutil.ignore_patterns("__pycache__")
    )
    script = """
import sys, numpy as np
from qpsvm.numerics.compilation import compile_from_now_on, compiled
from qpsvm.numerics.error_free import two_sum

@compiled
def lost(a, b):
    return two_sum(a, b)[1]

compile_from_now_on()
print(lost(1.0, 1e-20), len(lost.dispatcher.stats.cache_hits), file=sys.stderr)
"""
    (tmp_path / "script.py").write_text(script, encoding="utf-8")

    def value_and_cache_hits():
        command = [sys.executable, tmp_path / "script.py"]
        return subprocess.run(command, capture_output=True, text=True).stderr.split()

    assert [value_and_cache_hits(), value_and_cache_hits()] == [["1e-20", "0"], ["1e-20", "1"]]
    sums = package / "numerics/error_free.py"
    text = sums.read_text(encoding="utf-8")
    sums.write_text(text.replace("+ (b - b_part)", "- (b - b_part)"), encoding="utf-8")
    assert value_and_cache_hits() == ["-1e-20", "0"]
