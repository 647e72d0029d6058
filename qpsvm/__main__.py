import sys
from pathlib import Path

# `python -m` puts the current folder first on the path, and that may be a stranger's bundle.
if Path(sys.path[0]) == Path.cwd() != Path(__file__).parents[1]:
    del sys.path[0]

from qpsvm.cli import main

main()
