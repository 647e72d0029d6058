"""Reproducible solver comparisons: run a spec, report it, verify it. See docs/experiments.md."""

from qpsvm.studies.commands import bundle, planned_runs, report, run, verify

__all__ = ["bundle", "planned_runs", "report", "run", "verify"]
