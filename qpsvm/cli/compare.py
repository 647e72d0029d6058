from typing import Annotated, Any

import typer

from qpsvm.cli.options import AnyFormat, Data, TimeLimit, Tol, load, option, with_shared_options
from qpsvm.cli.output import NOT_CERTIFIED, print_report


@with_shared_options
def compare(
    context: typer.Context,
    data: Data,
    stated: dict[str, Any],
    reading: Any,
    solvers: Annotated[
        list[str] | None,
        option(
            "By default smo,osqp,ecos,scs,clarabel. Also interior-point, coordinate, mvp, "
            "projected-gradient, pegasos, any CVXPY solver, and scikit-learn's libsvm or liblinear."
        ),
    ] = None,
    forms: Annotated[str, option("primal, dual, or both.")] = "primal,dual",
    decompose: Annotated[bool, option("Give backends the dual in blocks.", "--decompose")] = False,
    no_presolve: Annotated[bool, option("Hand over the data as it is.", "--no-presolve")] = False,
    no_polish: Annotated[
        bool, option("Judge only each solver's own answer.", "--no-polish")
    ] = False,
    show_options: Annotated[
        bool, option("List what each solver was handed.", "--show-options")
    ] = False,
    tol: Tol = 1e-8,
    time_limit: TimeLimit = 60.0,
    format: AnyFormat = "table",
) -> None:
    """Run several solvers on one problem, and judge them by one certificate.

    \b
    Example:
      qpsvm compare iris --classes 1,2 --kernel rbf -C 10 --solvers smo,osqp
      qpsvm compare moons --machine one-class --kernel rbf --solvers smo,svc
    """
    from qpsvm.studies import compare as library

    if context.args and not solvers:
        raise ValueError(f"unexpected argument {context.args[0]!r}")
    names = ",".join([*(solvers or library.DEFAULT_SOLVERS), *context.args]).replace(",", " ")
    recipe, prepared = load(data, stated, reading)
    result = library.compare(
        recipe.problem(prepared),
        solvers=names.split(),
        forms=forms.replace("both", "primal dual").replace(",", " ").split(),
        tol=tol,
        time_limit=time_limit,
        decompose=decompose,
        presolve=not no_presolve,
        polish=not no_polish,
        show_options=show_options,
    )
    whole = {"problem": result.title, "rows": result.rows, "notes": result.notes}
    print_report(result, format, result.rows, whole)
    if not any(row["status"] == "optimal" for row in result.rows):
        raise typer.Exit(NOT_CERTIFIED)
