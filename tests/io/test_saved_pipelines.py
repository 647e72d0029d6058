"""A saved pipeline predicts from the raw table as the pipeline does."""

import numpy as np
import pandas as pd
import pytest
from sklearn import preprocessing as steps
from sklearn.compose import ColumnTransformer, make_column_selector, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline

import qpsvm
from tests.io.test_categories import people

pytestmark = pytest.mark.filterwarnings("ignore:.*(never saw|unknown categories)")
TABLE = people().assign(grade=np.arange(120) % 3 + 1, name=[f"n{k}" for k in range(120)])
X, Y = TABLE.drop(columns="label"), TABLE.label


def one_hot(**settings):
    return steps.OneHotEncoder(handle_unknown="ignore", sparse_output=False, **settings)


def columns(*parts, **settings):
    return make_column_transformer(*parts, **settings)


PIPELINES = {
    "usual": [
        columns(
            (make_pipeline(SimpleImputer(), steps.RobustScaler()), ["fare", "age"]),
            (make_pipeline(SimpleImputer(strategy="most_frequent"), one_hot()), ["port", "sex"]),
        )
    ],
    "a gap is a category": [columns((one_hot(), ["port", "grade"]), ("passthrough", ["fare"]))],
    "a word fills a gap": [
        columns((make_pipeline(SimpleImputer(strategy="constant"), one_hot()), ["port"]))
    ],
    "first dropped, all scaled": [
        columns(
            (one_hot(drop="first"), ["sex", "grade"]), ("drop", [2, 5]), remainder="passthrough"
        ),
        steps.MinMaxScaler((-2, 3)),
        SimpleImputer(strategy="median"),
        steps.StandardScaler(),
    ],
    "selector, slice and mask": [
        columns(
            (SimpleImputer(), make_column_selector(dtype_include="float")),
            (steps.MaxAbsScaler(), slice("fare", "grade")),
            (one_hot(drop="if_binary"), X.columns == "sex"),
            (steps.StandardScaler(), []),
        )
    ],
}


@pytest.mark.parametrize("name", PIPELINES)
def test_the_file_gives_the_pipelines_values(cli, name):
    pipeline = make_pipeline(*PIPELINES[name], qpsvm.SVC()).fit(X, Y)
    qpsvm.save(pipeline, "m")
    new = X.assign(port=X.port.replace("Q", "unheard of"), fare=2 * X.fare)
    ours = qpsvm.load("m").decision_function(new[new.columns[::-1]])
    np.testing.assert_allclose(ours, pipeline.decision_function(new), atol=1e-12)
    new.to_csv("new.csv", index=False)
    assert cli("predict new.csv --model m")[1].split() == list(map(str, pipeline.predict(new)))


def test_an_array_needs_no_names(tmp_path):
    rows = X[["age", "fare", "grade"]].to_numpy()
    encoder = columns((one_hot(), [2]), (SimpleImputer(), [0]))
    qpsvm.save(pipeline := make_pipeline(encoder, qpsvm.SVR()).fit(rows, Y), tmp_path / "m")
    np.testing.assert_allclose(qpsvm.load(tmp_path / "m").predict(rows), pipeline.predict(rows))


def test_a_gap_that_no_step_fills_is_an_error(tmp_path):
    pipeline = make_pipeline(*PIPELINES["a gap is a category"], qpsvm.SVC()).fit(X, Y)
    qpsvm.save(pipeline, tmp_path / "m")
    with pytest.raises(ValueError, match="missing at row 0"):
        qpsvm.load(tmp_path / "m").predict(X.assign(fare=np.nan))


@pytest.mark.parametrize(
    "step",
    [
        PCA(),
        steps.MinMaxScaler(clip=True),
        steps.FunctionTransformer(np.log1p),
        SimpleImputer(add_indicator=True),
        SimpleImputer(missing_values=1),
        one_hot(min_frequency=50),
        ColumnTransformer([("a", "passthrough", [0])], transformer_weights={"a": 2}),
    ],
    ids=repr,
)
def test_a_step_that_the_file_cannot_hold_is_named(tmp_path, step):
    pipeline = make_pipeline(columns((step, ["grade"])), qpsvm.SVC()).fit(X, Y)
    with pytest.raises(ValueError, match=f"cannot hold the step {type(step).__name__}"):
        qpsvm.save(pipeline, tmp_path / "m")
    assert not (tmp_path / "m").exists()


def test_a_category_that_is_spelt_like_a_gap_stays_a_category(cli):
    rows = pd.DataFrame({"region": ["?", "EU", "NA", "EU"]})
    qpsvm.save(make_pipeline(one_hot(), qpsvm.SVC(C=9)).fit(rows, [1, 0, 1, 0]), "m")
    rows.assign(other=1).to_csv("new.csv", index=False)
    assert cli("predict new.csv --model m --header")[1] == "1\n0\n1\n0\n"
    assert qpsvm.load("m").predict(rows).tolist() == [1, 0, 1, 0]


FILLED = [SimpleImputer(strategy="most_frequent"), one_hot()]


@pytest.mark.parametrize("kind", [object, "boolean"])
@pytest.mark.parametrize("beside", [{}, {"grade": X.grade}])
def test_truth_values_keep_their_categories(cli, kind, beside):
    flags = (X.sex == "male").astype(kind).mask(X.age.isna(), np.nan)
    table = pd.DataFrame({"flag": flags} | beside)
    pipeline = make_pipeline(*FILLED, qpsvm.SVC()).fit(table, Y)
    qpsvm.save(pipeline, "m")
    expected = pipeline.decision_function(table)
    np.testing.assert_allclose(qpsvm.load("m").decision_function(table), expected, atol=1e-12)
    table.to_csv("t.csv", index=False)
    assert cli("predict t.csv --model m")[1].split() == list(map(str, pipeline.predict(table)))


@pytest.mark.parametrize(
    ("values", "first", "words"),
    [
        (pd.to_datetime(["2020-01-01", "2020-02-01"] * 60), 1, "into text first"),
        (np.float32([0.1, 0.2] * 60), 1, "into text first"),
        (pd.Series([None, "a", "a"] * 40, dtype=object), 0, "Replace None"),
        (pd.Series([None, None, "a"] * 40, dtype=object), 0, "Replace None"),
    ],
)
def test_categories_that_a_file_would_change_are_refused(tmp_path, values, first, words):
    pipeline = make_pipeline(*FILLED[first:], qpsvm.SVC()).fit(pd.DataFrame({"c": values}), Y)
    with pytest.raises(ValueError, match=words):
        qpsvm.save(pipeline, tmp_path / "m")


@pytest.mark.parametrize(
    ("known", "new"),
    [(["01", "02", "A"], ["1", "01", "true"]), ([1 / 3, 1234567890123.0, 2], [1 / 3, 2, 1])],
)
def test_text_and_long_numbers_are_categories_as_they_are(tmp_path, known, new):
    pipeline = make_pipeline(one_hot(), qpsvm.SVC()).fit(pd.DataFrame({"c": known * 40}), Y)
    qpsvm.save(pipeline, tmp_path / "m")
    ours = qpsvm.load(tmp_path / "m").decision_function(rows := pd.DataFrame({"c": new}))
    np.testing.assert_allclose(ours, pipeline.decision_function(rows), atol=1e-12)
