"""Presolve for a general problem: hard terms in like units, and centred features and targets."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy import sparse

from qpsvm.kernels.combinations import CombinationGram
from qpsvm.kernels.definitions import Linear
from qpsvm.kernels.gram import Gram
from qpsvm.numerics.arrays import as_features
from qpsvm.problems.general.dual import GeneralDual
from qpsvm.problems.general.form import GeneralForm
from qpsvm.solvers.presolve import Presolved


def presolve_general(form: GeneralForm, enabled: bool) -> Presolved:
    """Return the dual for the solvers. If not `enabled`, only terms of zero cost are dropped."""
    dual, kept = form.dual.on_rows(form.kept), form.kept
    scale, feature_shift, target_shift = np.ones(len(kept)), None, 0.0
    if enabled:
        is_scaled = dual.loss.is_hard & (form.primal.margin[kept] == 0)
        powers = np.round(np.log2(dual.unit / form.term_sizes[kept]))
        scale = np.where(is_scaled, 2**powers, 1.0)
        if (is_on_f := (dual.factor == 1) & (kept < form.n_machine_terms)).any():
            target_shift = float(np.median(dual.target[is_on_f]))

    features, factor = dual.features, scale * dual.factor
    if features is None:
        assert isinstance(form.dual.gram, CombinationGram)
        gram: Gram = form.dual.gram.scaled(kept, scale)
    else:
        if (scale != 1).any():
            features = as_features(sparse.diags_array(scale) @ features)
        if enabled and (factor == 1).any() and not sparse.issparse(features):
            feature_shift = ((factor == 1) / (factor == 1).sum()) @ features
            features = features - np.outer(factor, feature_shift)
        gram = Linear()._gram(features, features)
    target = scale * dual.target - factor * target_shift
    scaled: GeneralDual = replace(dual, gram=gram, features=features, target=target, factor=factor)
    every = np.arange(len(kept))
    return Presolved(form, scaled, kept, every, feature_shift, target_shift, enabled, scale)
