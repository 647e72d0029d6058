"""What a spec states. Its contestants are solvers, or in an accuracy study, models to be tuned."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

from qpsvm.fit.recipe import Recipe
from qpsvm.fit.tuning import Tuning
from qpsvm.studies.presentation import Presentation

LADDER = (1e-1, 1e-2, 1e-4, 1e-6, 1e-8, 1e-10, 1e-12)


@dataclass(frozen=True)
class Split:
    """A random choice of rows to hold out."""

    seed: int
    test_share: float
    of: str  # the name that all the splits of a problem share


@dataclass(frozen=True)
class Case:
    """One problem of a study. `family` names the entry whose grid it came from."""

    name: str
    family: str
    key: str  # where it is in the spec
    recipe: Recipe
    test: str | None
    split: Split | None = None
    build: str | None = None  # a user's function that makes another problem of the stated one
    lambda_: float | None = None  # sets C, once the number of rows is known
    # In an accuracy study:
    folds: int | None = None  # each is held out in turn
    rows: int | None = None  # the size of a subsample
    class_weight: str | None = None


@dataclass(frozen=True)
class Contestant:
    label: str
    key: str
    solver: str
    form: str = "auto"
    presolve: bool = False
    decompose: bool | str = False
    polish: bool = False
    ladder: bool = False
    options: dict[str, Any] = field(default_factory=dict)
    path: bool = False
    files: tuple[str, ...] = ()
    command: str | None = None


@dataclass(frozen=True)
class TunedModel:
    label: str
    key: str
    tuning: Tuning  # with no data yet
    overrides: dict[str, Any]  # of the problem's scale and class_weight
    estimator: str | None = None  # a user's function that returns one, in place of a machine
    grid: dict[str, list[Any]] = field(default_factory=dict)  # of that estimator's parameters

    def on(self, case: Case) -> Tuning:
        """Return the tuning on a problem's rows, once their classes have been selected."""
        stated = {"scale": case.recipe.scale, "class_weight": case.class_weight} | self.overrides
        data: dict[str, Any] = {k: getattr(case.recipe, k) for k in ("data", "reading", "positive")}
        scale = None if stated["scale"] == "none" else stated["scale"]
        recipe = replace(self.tuning.recipe, scale=scale, **data)
        return replace(self.tuning, recipe=recipe, class_weight=stated["class_weight"])


@dataclass(frozen=True)
class Spec:
    cases: list[Case]
    contestants: list[Any]
    title: str = "Solver comparison"
    tiers: tuple[float, ...] = (1e-3, 1e-6, 1e-9)
    repeats: int = 3
    time_limit: float = 60.0
    memory_limit_gb: float = 4.0
    threads: int = 1
    seeds: tuple[int, ...] = (0,)
    report: Presentation = field(default_factory=Presentation)
    scores: tuple[str, ...] = ()  # what an accuracy study scores its models by

    @property
    def score(self) -> str | None:
        """The score by which parameters are chosen, or None in a study of solvers."""
        return self.scores[0] if self.scores else None

    @property
    def settings(self) -> dict[str, float]:
        """The limits of every run."""
        names = ("time_limit", "memory_limit_gb", "threads", *["repeats"] * (self.score is None))
        return {name: float(getattr(self, name)) for name in names}

    def tolerances(self, contestant: Contestant) -> list[float]:
        """Return what to ask of it, loosest first. A path shows every tier in a single run."""
        if contestant.path and not contestant.ladder:
            return [min(self.tiers)]
        return sorted({*self.tiers, *(LADDER if contestant.ladder else ())}, reverse=True)
