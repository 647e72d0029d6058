"""The steps of a scikit-learn pipeline, as a model file's one encoding and one scaling.

Each feature is followed through the steps: its column, and all that is done to it on the way.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    MaxAbsScaler,
    MinMaxScaler,
    OneHotEncoder,
    RobustScaler,
    StandardScaler,
)

from qpsvm.problems.labels import as_label
from qpsvm.results.encoding import Encoding
from qpsvm.results.model import Model
from qpsvm.results.preparation import Layout, Scaling

_NO_CATEGORY = ""  # that of an indicator of missing values. No cell has it, so only a gap sets it
_NONE_IS_NO_GAP = (
    "SimpleImputer fills in NaN, but not None or an empty text, and a model file cannot tell them "
    "apart. Replace None first, as with fillna(numpy.nan), and fit again."
)


class _Feature(NamedTuple):
    """(x - centre) / spread, where x is a column's value, or the indicator of its `category`."""

    column: int
    category: str | None = None
    fill: Any = math.nan  # the x of a missing value
    centre: float = 0.0
    spread: float = 1.0


def with_steps(model: Model, steps: Sequence[Any]) -> Model:
    """Return the model that takes the rows which the first step takes."""
    first = next(step for step in steps if hasattr(step, "n_features_in_"))
    used, names = list(range(first.n_features_in_)), getattr(first, "feature_names_in_", None)
    features, known = [_Feature(j) for j in used], dict[int, list[str]]()
    for step in steps:
        features = _after(step, features, known)
    if names is not None:  # columns go by name, so a table need not have those that are dropped
        used = sorted({feature.column for feature in features})
        names = names[used].tolist()
    if any(f.category is None and f.column in known for f in features):
        raise ValueError("a model file cannot hold a column both as a number and as categories")

    columns, categories, fills, centre, spread = zip(*features, strict=True)
    encoding = Encoding(
        np.searchsorted(used, np.array(columns)), categories, np.array(fills, np.float64)
    )
    scaling = Scaling("pipeline", np.array(centre), np.array(spread))
    if scaling.centre.any() or (scaling.spread != 1).any():
        model = replace(model, scaling=scaling)
    layout, has_fills = Layout(len(used), names), not np.isnan(encoding.fills).all()
    if known or has_fills or list(columns) != used:
        layout = replace(layout, categories=[known.get(j) for j in used])
        layout = replace(layout, missing="median" if has_fills else None)
        model = replace(model, encoding=encoding)
    return replace(model, layout=layout)


def _after(step: Any, features: list[_Feature], known: dict[int, list[str]]) -> list[_Feature]:
    """Return what the step makes of these features, and add any categories to `known`."""
    kind = type(step)  # a subclass may do anything
    if step in (None, "passthrough") or (kind is FunctionTransformer and step.func is None):
        return features
    if kind is Pipeline:
        for _, inner in step.steps:
            features = _after(inner, features, known)
        return features
    if kind is ColumnTransformer and not step.transformer_weights:
        places = pd.Series(range(len(features)), getattr(step, "feature_names_in_", None))
        parts = ((inner, _chosen(places, columns)) for _, inner, columns in step.transformers_)
        return [
            feature
            for inner, chosen in parts
            if inner != "drop" and len(chosen)
            for feature in _after(inner, [features[k] for k in chosen], known)
        ]
    if kind is SimpleImputer and pd.isna(step.missing_values) and not step.add_indicator:
        return list(_filled(step, features))
    is_raw = all(f.category is None and (f.centre, f.spread) == (0, 1) for f in features)
    if kind is OneHotEncoder and is_raw and not hasattr(step, "infrequent_categories_"):
        return list(_indicators(step, features, known))
    if (scaling := _scaling_of(step)) is None:
        raise ValueError(
            f"a model file cannot hold the step {step!r}. It holds StandardScaler, MinMaxScaler, "
            "MaxAbsScaler and RobustScaler without clip; SimpleImputer of NaN without indicators; "
            "OneHotEncoder of unscaled columns without rare categories; and ColumnTransformer "
            "without weights. Pickle the pipeline instead."
        )
    return [
        f._replace(centre=f.centre + centre * f.spread, spread=f.spread * spread)
        for f, centre, spread in zip(features, *scaling, strict=True)
    ]


def _chosen(places: pd.Series, columns: Any) -> list[int]:
    """Return the positions that names, positions, a mask or a slice select."""
    ends = [columns.start, columns.stop] if isinstance(columns, slice) else np.ravel(columns)
    is_by_name = any(isinstance(end, str) for end in ends)
    return np.ravel(places.loc[columns] if is_by_name else places.to_numpy()[columns]).tolist()


def _scaling_of(step: Any) -> tuple[Any, Any] | None:
    """Return a scaler's centres and spreads."""
    zeros, ones = np.zeros(count := getattr(step, "n_features_in_", 0)), np.ones(count)
    if getattr(step, "clip", False):
        return None
    if type(step) is StandardScaler:
        return step.mean_ if step.with_mean else zeros, step.scale_ if step.with_std else ones
    if type(step) is RobustScaler:
        centre = step.center_ if step.with_centering else zeros
        return centre, step.scale_ if step.with_scaling else ones
    if type(step) is MinMaxScaler:
        return -step.min_ / step.scale_, 1 / step.scale_
    return (zeros, step.scale_) if type(step) is MaxAbsScaler else None


def _filled(step: SimpleImputer, features: list[_Feature]) -> Iterator[_Feature]:
    for feature, value in zip(features, step.statistics_, strict=True):
        if value is None:
            raise ValueError(_NONE_IS_NO_GAP)
        if pd.isna(value):  # the column was empty, and is dropped
            continue
        is_scaled = (feature.centre, feature.spread) != (0, 1)
        fill = feature.centre + feature.spread * value if is_scaled else value
        yield feature._replace(fill=fill) if pd.isna(feature.fill) else feature


def _indicators(
    step: OneHotEncoder, features: list[_Feature], known: dict[int, list[str]]
) -> Iterator[_Feature]:
    def key(value: Any) -> str:
        return _NO_CATEGORY if pd.isna(value) else str(as_label(str(value)))

    dropped = [None] * len(features) if step.drop_idx_ is None else step.drop_idx_
    for feature, values, drop in zip(features, step.categories_, dropped, strict=True):
        words, filled = list(map(key, values)), key(feature.fill)
        if filled != _NO_CATEGORY and _NO_CATEGORY in words:
            raise ValueError(_NONE_IS_NO_GAP)
        if odd := [value for value in values if not _has_one_spelling(value)]:
            raise ValueError(
                f"a model file cannot hold the category {odd[0]!r} of {step!r}. Turn that column "
                "into text first, as with astype(str)."
            )
        if len(set(words)) < len(words) or feature.column in known:
            raise ValueError(
                f"a model file cannot tell apart the categories {list(values)[:10]} of {step!r}"
            )
        known[feature.column] = [word for word in words if word != _NO_CATEGORY]
        has_fill = filled in words or step.handle_unknown != "error"
        for word in (word for k, word in enumerate(words) if k != drop):
            yield _Feature(feature.column, word, word == filled if has_fill else math.nan)


def _has_one_spelling(value: Any) -> bool:
    """A date does not. Nor does float32's 0.1, which is 0.10000000149 as a float64."""
    if isinstance(value, float | np.floating):
        is_short = value.is_integer() or float(f"{value:.12g}") == float(value)
        return is_short or float(np.float32(value)) != float(value)
    return isinstance(value, str | int | np.integer | np.bool_) or pd.isna(value)
