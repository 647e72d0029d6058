"""A stored study, read back: its tidy rows, and who succeeded at each tier."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from qpsvm.fit.tuning import TUNABLE
from qpsvm.numerics.caching import cached_property
from qpsvm.problems.parameters import NEUTRAL
from qpsvm.solvers.run import PHASES
from qpsvm.studies.presentation import Presentation, chosen
from qpsvm.studies.run.paths import is_sharp
from qpsvm.studies.run.store import Store, with_infinities
from qpsvm.studies.spec.parse import parse_report, parse_spec
from qpsvm.studies.yardstick import model_error
from qpsvm.upgrades.studies import upgraded_record

NOT_RUN = "not run"
SHIFT_SECONDS = 0.01  # keeps the geometric mean from being ruled by the tiniest problems
_SOON_AFTER = 1.15  # a path keeps a point each time that the clock has grown by a tenth
_CLAIMS = ("optimal", "converged")
_NO_OPTIMUM = ("not_separable", "trivial")
_ANSWER_FIELDS = ("gap", "error", "seconds", "seconds_min", "seconds_max")
_MODEL_FIELDS = ("objective", "infeasibility", "condition")
_POINT = ("iteration", "seconds", "gap", "error", "primal", "compile_seconds", "accuracy", "rmse")
COLUMNS = (
    "problem", "family", "n", "d", "kernel", "C", "multiply", "label", "solver", "form",
    "presolve", "decomposed", "polish", "tolerance", "status", "solver_status",
    *(f"{answer}_{name}" for answer in ("raw", "polished") for name in _ANSWER_FIELDS),
    *(f"{phase}_seconds" for phase in PHASES),
    "primal", "dual", "rounding", "iterations", "support", "accuracy", "memory_mb", "repeats",
    "threads", "host", "message", "machine", "squared", "intercept", "nu", "epsilon", "rmse",
    "gap_scale", "kernel_check", "seed", "split", "solver_polish", "got_tolerance", *NEUTRAL,
    *(f"{answer}_{name}" for answer in ("raw", "polished") for name in _MODEL_FIELDS),
    "cpu_seconds",
)  # fmt: skip
_ACCURACY_COLUMNS = (
    "problem", "label", "division", "status", "score", "cross_validated", *TUNABLE, "support",
    "seconds", "worst_certificate", "tied", "message",
)  # fmt: skip
_WORDS = {
    "problem", "family", "kernel", "label", "solver", "form", "presolve", "decomposed", "polish",
    "status", "solver_status", "host", "message", "machine", "squared", "intercept", "kernel_check",
    "solver_polish", "got_tolerance", "division", "gamma", "degree", "raw_condition",
    "polished_condition",
}  # fmt: skip


@dataclass(frozen=True, eq=False)
class Results:
    manifest: dict[str, Any]
    records: list[dict[str, Any]]  # in the spec's order, whatever order they finished in
    presentation: Presentation = field(default_factory=Presentation)

    @classmethod
    def read(cls, folder: Path) -> Results:
        store = Store(folder)
        manifest, rows = store.manifest(), store.rows()
        problems = {entry["problem"]: with_infinities(entry) for entry in manifest["problems"]}
        contestants = {entry["label"]: entry for entry in manifest["contestants"]}
        spec, records = parse_spec(manifest["spec"]), []
        options = {each.label: getattr(each, "options", {}) for each in spec.contestants}
        for problem, label, variant, key in manifest["runs"]:
            # An accuracy study's table must show that a fold is lacking.
            if row := rows.get(key, {"status": NOT_RUN} if spec.score else {}):
                record = problems[problem] | contestants[label] | {"seed": spec.seeds[0]} | row
                record["division" if spec.score else "tolerance"] = variant
                record |= {k: v for k, v in row.get("chosen", {}).items() if k in TUNABLE}
                records.append(upgraded_record(record, row, options.get(label, {})))
        return cls(manifest, records, spec.report)

    @property
    def columns(self) -> tuple[str, ...]:
        return _ACCURACY_COLUMNS if self.manifest.get("score") else COLUMNS

    @cached_property
    def frame(self) -> pd.DataFrame:
        frame = pd.DataFrame(self.records, columns=list(self.columns))
        return frame.astype({name: float for name in self.columns if name not in _WORDS})

    def presented(self, **changes: Any) -> Results:
        """Return the same study, with some of its `Presentation` changed. None changes nothing."""
        given = {key: value for key, value in changes.items() if value is not None}
        table = vars(self.presentation) | given
        labels = [entry["label"] for entry in self.manifest["contestants"]]
        problems = [entry["problem"] for entry in self.manifest["problems"]]
        tiers = self.manifest["tiers"]
        return replace(self, presentation=parse_report(table, labels, problems, tiers))

    @property
    def leading_tier(self) -> float:
        tiers = self.manifest["tiers"]
        return self.presentation.tier or tiers[len(tiers) // 2]

    @cached_property
    def names(self) -> dict[str, str]:
        """The name of each contestant, by its label. It says what the label may hide."""
        names = {}
        for entry in self.manifest["contestants"]:
            own = [record for record in self.records if record["label"] == entry["label"]]
            marks = []
            if any(record.get("decomposed") for record in own):
                marks.append("decomposed")
            if any(record.get("solver_polish") for record in own):
                marks.append("OSQP's polish")
            names[entry["label"]] = entry["label"] + (f" ({', '.join(marks)})" if marks else "")
        return names

    @cached_property
    def shown(self) -> pd.DataFrame:
        """The rows of the chosen problems and solvers, in the chosen order."""
        problems = [entry["problem"] for entry in self.manifest["problems"]]
        order = {
            "problem": chosen(problems, self.presentation.problems, "problems"),
            "label": chosen(list(self.names), self.presentation.solvers, "solvers"),
        }
        rows = self.frame.assign(name=self.frame.label.map(self.names))
        rows = rows[rows.problem.isin(order["problem"]) & rows.label.isin(order["label"])]
        return rows.sort_values(
            list(order), key=lambda column: column.map(order[column.name].index)
        )

    @property
    def answers(self) -> list[str]:
        """Which of "raw" and "polished" are shown. They are always reported apart."""
        return sorted({"polished" if flag else "raw" for flag in self.shown.polish}, reverse=True)

    def runs(self, answer: str) -> pd.DataFrame:
        """Return the contestants with that kind of answer, with its figures as plain columns."""
        rows = self.shown[self.shown.polish == (answer == "polished")].copy()
        for name in (*_ANSWER_FIELDS, *_MODEL_FIELDS):
            rows[name] = rows[f"{answer}_{name}"]
        rows["model_error"] = self._model_errors(rows, rows.problem)
        compiling = rows.compile_seconds.fillna(0)
        # Both are medians over the repeats, so their difference could fall below the solver's own.
        rows["uncompiled_seconds"] = np.maximum(rows.seconds - compiling, rows.solver_seconds)
        # The clock's noise: half the range of the repeats, as a share of their median.
        half_range = (rows.seconds_max - rows.seconds_min) / 2
        rows["noise"] = (half_range / rows.seconds).where(rows.repeats > 1)
        if not self.presentation.compilation:
            rows["seconds"] = rows.uncompiled_seconds
        return rows

    def _model_errors(self, answers: pd.DataFrame, problems: Sequence[str]) -> pd.Series:
        """Return the yardstick. Before version 4 only a feasible model's P was stored."""
        lower_bound, scale = np.reshape([self._optima[name] for name in problems], (-1, 2)).T
        errors = model_error(answers.objective, answers.infeasibility, lower_bound, scale)
        earlier = np.fmin(model_error(answers.primal, 0.0, lower_bound, scale), answers.error)
        return errors.fillna(earlier)

    @cached_property
    def _optima(self) -> dict[str, tuple[float, float]]:
        """Each problem's best lower bound, and the size that errors are a share of."""
        best = self.frame.sort_values("primal").drop_duplicates("problem")
        return {
            name: (self.optimum(name)[0], float(self.reference(name).get("gap_scale", scale)))
            for name, scale in zip(best.problem, best.gap_scale, strict=True)
        }

    def has_path(self, row: int) -> bool:
        return bool(self.records[row].get("points"))

    def path(self, row: int) -> pd.DataFrame:
        """Return the iterates that a row reported. What an older row did not store is NaN."""
        record, columns = self.records[row], [*_POINT, "objective", "infeasibility"]
        points = pd.DataFrame(record["points"], columns=columns).astype(float)
        points["model_error"] = self._model_errors(points, [record["problem"]] * len(points))
        points["in_time"] = points.seconds <= self.manifest["settings"]["time_limit"]
        points["uncompiled_seconds"] = points.seconds - points.compile_seconds.fillna(0)
        if not self.presentation.compilation:
            points["seconds"] = points.uncompiled_seconds
        return points.rename(columns={"iteration": "iterations"})

    def by_seed(self, answer: str, tier: float) -> pd.DataFrame:
        """Return each problem, contestant and seed's quickest way to an answer within the tier.

        That is a run at any tolerance, or a reported iterate. Where there is none, `time` is
        infinite and the row is the run that came closest. `proved` says whether its own α ever
        certified the tier, and `cause` how the run at the tightest tolerance ended.
        """
        rows = self.runs(answer)
        finished = (rows.model_error <= tier) & (rows.status != "time_limit")
        rows["proved"], rows["is_upper_bound"] = finished & (rows.error <= tier), False
        rows["met"] = finished & (rows.tolerance == tier)
        rows["time"] = rows.seconds.where(finished, np.inf)
        rows["uncompiled_time"] = rows.uncompiled_seconds.where(finished, np.inf)
        rows["closest"] = rows.model_error.where(rows.status != "time_limit")
        for row in rows.index:
            # The polish comes after the last iterate, so only a solver's own answers have a path.
            if answer == "raw" and self.has_path(row):
                path = self.path(row)
                path = path[path.in_time]
                rows.loc[row, "closest"] = np.fmin(rows.closest[row], path.model_error.min())
                rows.loc[row, "proved"] |= path.error.min() <= tier
                passing = path[path.model_error <= tier]
                if passing.seconds.min() < rows.time[row]:  # a path is timed once: it has no noise
                    times = passing.seconds.min(), passing.uncompiled_seconds.min()
                    rows.loc[row, ["time", "uncompiled_time", "noise"]] = *times, np.nan
                    rows.loc[row, "iterations"] = passing.iterations[passing.seconds.idxmin()]
                if len(passing) and passing.seconds.min() <= rows.time[row]:
                    rows.loc[row, "is_upper_bound"] = _is_coarse(path, passing.index[0])
        keys = ["problem", "label", "seed"]
        rows["has_alpha"] = rows.groupby("label").support.transform("count") > 0
        rows["met"] = rows.groupby(keys).met.transform("any")
        rows["proved"] = rows.groupby(keys).proved.transform("any") & rows.has_alpha
        tightest = rows.sort_values("tolerance").groupby(keys)
        rows["cause"] = tightest.status.transform("first")
        rows["fails"] = tightest.condition.transform("first")
        rows["solved"] = np.isfinite(rows.time)
        rows["off_tier"] = rows.tolerance != tier
        best = rows.sort_values(["time", "closest", "off_tier"]).drop_duplicates(keys)
        return rows[rows.index.isin(best.index)]

    def at_tier(self, answer: str, tier: float) -> pd.DataFrame:
        """Return a row of `by_seed` for each problem and contestant: that of its median seed.

        Of two middle seeds it is the slower, so a solver succeeds only if most of its seeds do.
        """
        rows = self.by_seed(answer, tier)
        seeds = rows.groupby(["problem", "label"])
        place, count = seeds.time.rank(method="first"), seeds.time.transform("size")
        rows = rows.assign(met=seeds.met.transform("sum") > count / 2)
        return rows[place == count // 2 + 1]

    def counted(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Return those of the rows in which a solver could have succeeded.

        Left out are problems that any run proved to have no answer, and those that a solver does
        not claim to solve.
        """
        unanswerable = self.frame.problem[self.frame.status.isin(_NO_OPTIMUM)]
        return rows[~rows.problem.isin(unanswerable) & (rows.status != "unsupported")]

    def summary(self, answer: str, tier: float) -> pd.DataFrame:
        """Return a row for each contestant. A failure counts as the whole time limit."""
        best, runs = self.at_tier(answer, tier), self.counted(self.runs(answer))
        counted, limit = self.counted(best), self.manifest["settings"]["time_limit"]
        asked = runs[(runs.tolerance == tier) & runs.got_tolerance.ne(False)]
        claims = asked[asked.solver_status.isin(_CLAIMS)]
        lines = []
        for name in best.name.unique():
            own, claimed = counted[counted.name == name], claims[claims.name == name]
            lines.append(
                {
                    "name": name,
                    "problems": len(own),
                    "solved": int(own.solved.sum()),
                    "has_alpha": bool(own.has_alpha.any()),
                    "proved": int(own.proved.sum()),
                    "fails": "".join(own.fails[own.solved & ~own.proved].mode()[:1]),
                    "asked": bool((asked.name == name).any()),
                    "met": int(own.met.sum()),
                    "claims": len(claimed),
                    "true_claims": int((claimed.model_error <= tier).sum()),
                    "seconds": _shifted_mean(own.time.where(own.solved, limit)),
                    "uncompiled": _shifted_mean(own.uncompiled_time.where(own.solved, limit)),
                }
            )
        return pd.DataFrame(lines)

    def optimum(self, problem: str) -> tuple[float, float]:
        """Return the tightest bounds on a problem's optimum that all its runs prove together."""
        rows = self.frame[self.frame.problem == problem]
        reference = self.reference(problem)
        duals = rows.dual - (rows.rounding * rows.gap_scale).fillna(0)
        low = np.fmax(duals.max(), float(reference.get("dual", np.nan)))
        return low, np.fmin(rows.primal.min(), float(reference.get("primal", np.nan)))

    def reference(self, problem: str) -> dict[str, Any]:
        """Return what the study stored of a problem's certified optimum, if anything."""
        optima = self.manifest.get("optima", [])
        return next((entry for entry in optima if entry["problem"] == problem), {})


def _is_coarse(path: pd.DataFrame, first: int) -> bool:
    """Return whether a tier may have been met well before the first point that shows it."""
    before = path.iloc[first - 1] if first else pd.Series({"iterations": 0, "seconds": 0.0})
    is_soon_after = path.seconds[first] <= _SOON_AFTER * before.seconds
    return not (is_sharp(before.iterations, path.iterations[first]) or is_soon_after)


def _shifted_mean(seconds: pd.Series) -> float:
    return np.exp(np.log(seconds + SHIFT_SECONDS).mean()) - SHIFT_SECONDS
