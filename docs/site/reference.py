"""The site's two pages of reference, made from the docstrings and the commands' own help."""

import inspect
import pkgutil
import re
import textwrap

from typer.testing import CliRunner

import qpsvm
from qpsvm.cli import app

# Users get these from functions, and never need to import them.
RESULTS = (
    "qpsvm.results.model:Model",
    "qpsvm.teaching.explain:Explanation",
    "qpsvm.teaching.check:ProgramReport",
    "qpsvm.teaching.exact.solution:ExactSolution",
    "qpsvm.formulation.formulate:Formulation",
    "qpsvm.fit.path:SolutionPath",
    "qpsvm.fit.sweep:Sweep",
    "qpsvm.studies.verify.verification:Verification",
)
COMMANDS = (
    "compare", "train", "tune", "predict", "check", "explain", "convert",
    "experiment run", "experiment report", "experiment bundle", "experiment verify",
)  # fmt: skip


def python_names():
    parts = ["# Every Python name"]
    for module in (qpsvm, qpsvm.plot, qpsvm.theory, qpsvm.experiment):
        parts.append(f"## {module.__name__}")
        for name in sorted(module.__all__, key=str.lower):
            if callable(value := getattr(module, name)):
                parts += _entry(f"{module.__name__}.{name}", value)
    parts.append("## What the functions return")
    for result in map(pkgutil.resolve_name, RESULTS):
        parts += _entry(result.__name__, result, shows_call=False)
    return "\n\n".join(parts)


def _entry(name, value, shows_call=True):
    parts = [f"### {name}"]
    if shows_call and (inspect.isfunction(value) or inspect.isfunction(value.__init__)):
        call = textwrap.fill(f"{name}{_signature(value)}", 78, subsequent_indent="    ")
        parts.append(f"```python\n{call}\n```")
    parts.append(_as_markdown(inspect.getdoc(value)))
    for member, inner in inspect.getmembers(value if inspect.isclass(value) else None):
        is_ours = inspect.isfunction(inner) and inner.__module__.startswith("qpsvm")
        if is_ours and member in value.__doc__ and inner.__doc__ and member[0] != "_":
            call = f"{member}{_signature(inner)}".replace("self, ", "").replace("(self)", "()")
            parts += [f"**`{call}`**", _as_markdown(inspect.getdoc(inner))]
    return parts


def _signature(value):
    """The annotations are for a type checker, and would hide the names."""
    parameters = inspect.signature(value).parameters.values()
    return inspect.Signature([each.replace(annotation=each.empty) for each in parameters])


def _as_markdown(docstring):
    prose, prompt, example = docstring.partition(">>> ")
    # Outside backticks, a star or a bracket is mathematics.
    prose = re.sub(r"(`[^`]*`)|[*\[]", lambda m: m[1] or f"\\{m[0]}", prose).replace("<", "&lt;")
    prose = re.sub(r"(?m)^(Args|Attributes|Returns|Raises):$", r"**\1**\n", prose)
    prose = re.sub(r"(?m)^    (\w+(?:, \w+)*): ", r"- **\1**: ", prose)
    prose = re.sub(r"(?m)^ +", "", prose)
    return prose + (f"\n```pycon\n{prompt}{example}\n```" if example else "")


def options():
    parts = ["# Every option"]
    for command in COMMANDS:
        words = [*command.split(), "--help"]
        text = CliRunner().invoke(app, words, prog_name="qpsvm", terminal_width=92).output
        parts += [f"## qpsvm {command}", f"```text\n{text}```"]
    return "\n\n".join(parts)


PAGES = {"docs/python-names.md": python_names, "docs/options.md": options}
