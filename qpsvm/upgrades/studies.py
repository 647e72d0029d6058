"""Bring a study that an earlier release stored up to date, as it is read. No row is rewritten."""

from __future__ import annotations

import tomllib
from typing import Any

import numpy as np

Entry = dict[str, Any]

_PLAIN_CLASSIFIER = {"machine": "svc", "squared": False, "intercept": True}
# The solvers that version 0.1 handed a tolerance. Any other backend ran at its own default.
_GOT_TOLERANCE = ("auto", "smo", "interior-point", "osqp", "ecos", "scs", "clarabel", "piqp", "svc")


def upgraded_manifest(manifest: Entry) -> Entry:
    if manifest["version"] <= 3:  # identifiers were features, and doubtful labels were guessed
        entries = tomllib.loads(manifest["spec"])["problems"]
        data = [
            e["data"] if isinstance(e, dict) else e for e in np.ravel(np.array(entries, object))
        ]
        manifest["as_in_0_3"] = [name for names in data for name in np.ravel(names).tolist()]
    if "contestants" not in manifest:  # an accuracy study had a manifest of its own kind
        labels = dict.fromkeys(label for _, label, _, _ in manifest["runs"])
        manifest |= {"contestants": [{"label": label} for label in labels], "tiers": []}
        return manifest | {"settings": {"seed": tomllib.loads(manifest["spec"]).get("seed", 0)}}
    if not manifest.get("score"):
        manifest["problems"] = [_PLAIN_CLASSIFIER | entry for entry in manifest["problems"]]
    return manifest


def upgraded_record(record: Entry, row: Entry, options: Entry) -> Entry:
    """`record` is a stored `row` with its entries in the manifest. `options` are the spec's.

    `implied_options` are those with which today's qpsvm does what the earlier one did.
    """
    solver = record.get("solver")
    if "path" in row and "points" not in row:
        names = "iteration", "seconds", "gap"
        record["points"] = [dict(zip(names, map(float, p), strict=True)) for p in row["path"]]
    if "primal" in row:
        record.setdefault("gap_scale", row["primal"])
    if solver and "seed" not in row and "options" not in row:  # version 0.1 stored neither
        record |= {} if ":" in solver else {"got_tolerance": solver in _GOT_TOLERANCE}
        if solver == "osqp" and _osqp_polishes(options, default=True):  # as CVXPY turned that on
            record |= {"solver_polish": True, "implied_options": {"polishing": True}}
    # Up to version 0.2, coordinate ascent ran once, with the seed 0, whatever the study's seeds.
    if solver == "coordinate" and "seed" not in row.get("options", {"seed": None}):
        record["implied_options"] = {"seed": 0}
    return record


def key_before_0_4(job: Any, digest_of: Any) -> str:
    """Return the key under which an earlier release stored a solver's job."""
    own, code = job.contestant, job.code
    names = "solver", "form", "presolve", "decompose", "polish", "options"
    solver = {name: getattr(own, name) for name in names}
    solver |= dict.fromkeys(("label", "key", "ladder"))
    added = {"command": own.command, "path": own.path, "files": code.file_hashes}
    solver |= {name: value for name, value in added.items() if value}
    # A row of version 0.1 that was handed other options than today's must not be found.
    polish_differs = _osqp_polishes(own.options, own.polish) != _osqp_polishes(own.options, True)
    if own.solver in ("daqp", "proxqp", "cvxopt") or (own.solver == "osqp" and polish_differs):
        solver["revision"] = 2
    return digest_of([job.loaded.facts, solver, job.tolerance, code.sources, job.settings])


def _osqp_polishes(options: Entry, default: bool) -> bool:
    return bool(options.get("polish", options.get("polishing", default)))
