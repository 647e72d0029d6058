"""From a table with categories and missing values to the numbers that a machine takes.

A column of categories becomes an *indicator* for each of them: a feature that is 1 in the rows that
have that category, and 0 in the others.
"""

from __future__ import annotations

import re
import warnings
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from qpsvm.numerics.arrays import Features, Indices, Mask, Vector, as_features, compact, dense
from qpsvm.pickling import Pickled
from qpsvm.problems.labels import MISSING, MISSING_AMONG_WORDS, TRUTH_VALUES, as_label, label_keys
from qpsvm.reporting.spelling import counted

Categories: TypeAlias = Sequence[Sequence[str] | None]  # for each column; None for numbers

_MOST_DENSE_FEATURES = 128  # with more, indicators are kept sparse
_AS_NUMBER = dict.fromkeys(MISSING, np.nan) | TRUTH_VALUES
_NAN_TO_PANDAS = frozenset({"None", "NA", "N/A", "n/a", "NULL", "null"})


def spelt_as_known(words: Sequence[str], known: Sequence[str]) -> list[str]:
    """Return the words, with a number or a truth value spelt as the known category that equals it.

    On the way here, pandas or a spreadsheet may have turned 01 into 1, or True into TRUE or 1.
    """
    by_value = defaultdict(list)
    for word in known:
        is_padded = re.fullmatch(r"0\d+", word)
        by_value[str(int(word)) if is_padded else _value_of(word)].append(word)
    equal = [{*by_value.get(_value_of(word), ()), *by_value.get(word, ())} for word in words]
    pairs = zip(words, equal, strict=True)
    return [found.pop() if len(found) == 1 else word for word, found in pairs]


def _value_of(word: str) -> Any:
    return TRUTH_VALUES.get(word.lower(), as_label(word))


@dataclass(frozen=True, eq=False)
class RawTable:
    """Rows before they are encoded. A category stands as its place in its column's list.

    That list only spells the words out, so it may hold some that these rows lack. A missing value
    is NaN.
    """

    values: Features
    categories: Categories

    @classmethod
    def of(cls, X: Any, known: Categories) -> RawTable:
        """Read a data frame or an array whose columns are of the same kinds as the `known` ones."""
        import pandas as pd

        if sparse.issparse(X) and not any(known):
            return cls(sparse.csr_array(X, dtype=np.float64), known)
        frame = pd.DataFrame(dense(X))
        values, categories = np.empty(frame.shape), list(known)
        for j, (name, column) in enumerate(frame.items()):
            codes, distinct = pd.factorize(column)  # the code of NaN or None is -1
            words, own = label_keys(np.asarray(distinct, object)).tolist(), known[j]
            if own is None:
                coded = [_AS_NUMBER.get(str(value).strip().lower(), value) for value in distinct]
            else:
                gaps = {word for word in words if word.lower() in MISSING_AMONG_WORDS} - set(own)
                coded = [np.nan if word in gaps else k for k, word in enumerate(words)]
                is_text = all(isinstance(value, str) for value in distinct)
                categories[j] = words if is_text else spelt_as_known(words, own)
                if (codes < 0).any() and (lost := _NAN_TO_PANDAS.intersection(own) - set(words)):
                    warnings.warn(
                        f"NaN in the column {name!r} is taken as missing, but pandas also reads "
                        f"its category {min(lost)!r} as NaN. Give read_csv keep_default_na=False.",
                        stacklevel=5,
                    )
            try:
                values[:, j] = np.array([*coded, np.nan], np.float64)[codes]
            except (TypeError, ValueError) as error:
                raise ValueError(f"the column {name!r} must hold numbers: {error}") from None
        return cls(values, categories)

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape

    def __getitem__(self, rows: Any) -> RawTable:
        return replace(self, values=self.values[rows])

    def codes(self, column: int) -> Indices:
        """Return each row's place in the column's list, or -1 where it has none."""
        return np.nan_to_num(dense(self.values[:, [column]])[:, 0], nan=-1).astype(np.intp)

    def counts(self, column: int) -> dict[str, int]:
        """Return how many rows have each category that occurs, with the categories in order."""
        words, found = self.categories[column] or (), dict[str, int]()
        counts = np.bincount(self.codes(column) + 1)[1:].tolist()
        for word, count in zip(words, counts, strict=False):
            found[word] = found.get(word, 0) + count
        order = sorted(found, key=lambda word: (isinstance(key := as_label(word), str), key))
        return {word: found[word] for word in order if found[word]}

    def categories_in_use(self) -> Categories:
        return [words and list(self.counts(j)) for j, words in enumerate(self.categories)]

    def unseen(self, known: Categories, names: Sequence[str]) -> list[str]:
        """Return a note on the categories that are not `known`, if there are any."""
        parts = []
        for j in (j for j, words in enumerate(known) if words is not None):
            counts = self.counts(j)
            if new := sorted(counts.keys() - set(known[j] or ())):
                rows = counted(sum(counts[word] for word in new), "row")
                parts.append(f"{names[j]} in {rows}, such as {new[0]!r}")
        start = "a category that training never saw gets 0 in every indicator: "
        return [start + "; ".join(parts)] if parts else []


@dataclass(frozen=True, eq=False)
class Encoding(Pickled):
    """How each feature is made from one column of a table."""

    columns: Indices
    categories: Sequence[str | None]  # the one that it indicates, or None if it is the number there
    fills: Vector  # its value where the cell is missing, or NaN if it has none

    @classmethod
    def fit(cls, table: RawTable, fill: bool) -> Encoding:
        """Learn the categories of these rows and, to `fill` with, the medians and the commonest."""
        from sklearn.impute import SimpleImputer

        medians = np.full(table.shape[1], np.nan)
        if fill:
            imputer = SimpleImputer(strategy="median", keep_empty_features=True)
            medians = imputer.fit(table.values).statistics_
        features: list[tuple[int, str | None, float]] = []
        for j, words in enumerate(table.categories):
            if words is None:
                features.append((j, None, medians[j]))
            elif counts := table.counts(j):
                commonest = max(counts, key=lambda word: counts[word])
                features += [(j, word, word == commonest if fill else np.nan) for word in counts]
        columns, categories, fills = zip(*features, strict=True)
        return cls(np.array(columns), categories, np.array(fills, np.float64))

    @property
    def is_number(self) -> Mask:
        return np.array([category is None for category in self.categories])

    def names(self, of_columns: Sequence[str]) -> list[str]:
        """Return each feature's name, such as age or sex=male."""
        return [
            of_columns[j] if category is None else f"{of_columns[j]}={category}"
            for j, category in zip(self.columns, self.categories, strict=True)
        ]

    def apply(self, table: RawTable) -> Features:
        """Return the features. They are sparse if they are many, and mostly 0."""
        is_number = self.is_number
        numbers = sparse.coo_array(table.values[:, self.columns[is_number]])
        entries = [(numbers.data, numbers.row, np.flatnonzero(is_number)[numbers.col])]
        for j in np.unique(self.columns[~is_number]).tolist():
            entries += self._indicators(table, j)
        values, rows, features = map(np.concatenate, zip(*entries, strict=True))
        values = np.where(np.isnan(values), self.fills[features], values)
        for gap in np.flatnonzero(np.isnan(values)):
            raise ValueError(
                f"a value is missing at row {rows[gap]}, column {self.columns[features[gap]]}, "
                "and the model was not trained to fill it in"
            )
        shape = table.shape[0], len(self.columns)
        X = as_features(sparse.coo_array((values, (rows, features)), shape=shape))
        return dense(X) if shape[1] <= _MOST_DENSE_FEATURES else compact(X)

    def _indicators(self, table: RawTable, column: int) -> list[tuple[Vector, Any, Any]]:
        """Return the value, row and feature of each entry that is 1, and of those to fill in."""
        own, codes = np.flatnonzero(self.columns == column), table.codes(column)
        feature_of = {self.categories[k]: k for k in own.tolist()}
        words = table.categories[column] or ()
        features = np.array([*(feature_of.get(word, -1) for word in words), -1])[codes]
        rows, gaps = np.flatnonzero(features >= 0), np.flatnonzero(codes < 0)
        filled = own[self.fills[own] != 0][:1]  # at most one indicator is set
        return [
            (np.ones(len(rows)), rows, features[rows]),
            *((np.full(len(gaps), np.nan), gaps, np.full(len(gaps), k)) for k in filled),
        ]
