"""The model file: versioned JSON with a checksum, and no code.

Version 1 holds a classifier with a C, the hinge and an intercept. Version 2 adds the other
machines, and a positive class that sorts first. Version 3 adds probabilities, the other losses, ℓ1,
constraints, Crammer–Singer, and a machine that the user declared. Version 4 adds the encoding.

`sha256` is that of `model`, as `json.dumps(model, sort_keys=True)` writes it. `model` has:

    machine, task  The machine's name, "svc" if absent. Its task is by default that name's.
    one_vs_rest    Whether each class was set against the rest.
    classes        Sorted, except that a class named as positive is second.
    tie_order      The order of the classes in a model that came from LIBSVM or LIBLINEAR.
    kernel         Its name and its numbers.
    parameters     The machine's own, and where known `tol`, `class_weights`, `weighted` and the
                   estimator's settings. Constraints and terms are counted. Infinity is "inf".
    layout         The training file's width, column names, label column and first feature index;
                   each column's categories, and what becomes of a row with a missing value.
    selection      The groups of --classes.
    encoding       For each feature: its column, the category that it indicates if any, and its
                   value where that column's is missing. Without it, the features are the columns.
    scaling        The centre and the spread of each feature.
    vectors        The scaled support vectors: a list of rows, or CSR values, columns and starts.
    machines       For each pair of classes i < j, positive for j: `rows` of the vectors, `coef`,
                   `b` and `w`. In the ν classifier they are divided by ρ.
    sigmoids       For each pair, a and c: its later class has the chance 1 / (1 + exp(-a·f - c)).
    certificates   One for each of the machines.
"""

from __future__ import annotations

import hashlib
import json
import warnings
from collections.abc import Iterable
from dataclasses import asdict, fields, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from qpsvm.certificate.gap import Certificate
from qpsvm.io.files import read_text
from qpsvm.io.models.liblinear_model import from_liblinear, is_liblinear_model
from qpsvm.io.models.libsvm_model import from_libsvm, is_libsvm_model, to_libsvm
from qpsvm.io.models.range_file import range_file_of, to_ranges, with_range_file
from qpsvm.io.models.to_save import model_to_save
from qpsvm.kernels.names import KERNELS, describe
from qpsvm.numerics.arrays import Features, as_features, as_vector
from qpsvm.numerics.columns import UsedColumns
from qpsvm.problems.machines.by_name import task_of
from qpsvm.problems.tasks import CLASSIFICATION, TASKS
from qpsvm.reporting.output_files import MODEL_FILES, UNMARKED, check_destination, write_text
from qpsvm.reporting.tables import to_json
from qpsvm.results.decision_function import DecisionFunction
from qpsvm.results.encoding import Encoding
from qpsvm.results.model import Model, class_pairs
from qpsvm.results.preparation import Layout, Scaling

FORMAT, VERSION = "qpsvm-model", 4
_MODEL_KEYS = (
    "machine", "task", "one_vs_rest", "classes", "tie_order", "kernel", "parameters", "layout",
    "selection", "encoding", "scaling", "vectors", "machines", "sigmoids", "certificates",
)  # fmt: skip
# With these parameters, a model need not be what LIBSVM makes of its support vectors.
_NOT_ITS_VECTORS = ("l1_ratio", "constraints", "terms", "crammer_singer")
_SAME_DECISION = 1e-12  # decision values that differ by less differ only by rounding


def save(model: Any, path: str | PathLike[str], *, format: str = "qpsvm") -> None:
    """Write a model to a file that holds no code.

    Args:
        model: A `Solution`, a fitted estimator or search, or a loaded model. A pipeline may have
            scikit-learn's usual scalers, `SimpleImputer`, `OneHotEncoder` and `ColumnTransformer`.
            A kernel of your own function or feature map is refused.
        path: The file. It replaces an earlier model file, but no file of another kind.
        format: "qpsvm" or "libsvm". LIBSVM's format has no scaling, so that goes to PATH.range,
            for `svm-scale -r`. It cannot hold categories or values to fill in.

    >>> import qpsvm
    >>> save(qpsvm.solve(qpsvm.Problem([[0], [2]], [-1, 1])), "line.model", format="libsvm")
    >>> Path("line.model").read_text().splitlines()[:2]
    ['svm_type c_svc', 'kernel_type linear']
    """
    saved, path = model_to_save(model), Path(path)
    if format not in ("qpsvm", "libsvm"):
        raise ValueError(f'format must be "qpsvm" or "libsvm", not {format!r}')
    if format == "libsvm" and (used := [k for k in _NOT_ITS_VECTORS if k in saved.parameters]):
        raise ValueError(f'LIBSVM has no model with {used[0]}: use format="qpsvm"')
    text = to_libsvm(saved) if format == "libsvm" else _encode(saved)
    if format == "libsvm":
        for each in (path, ranges := range_file_of(path)):  # both files are written, or neither
            check_destination(each, UNMARKED)
        if saved.scaling is None:  # an earlier model's would be taken for this one's
            ranges.unlink(missing_ok=True)
        else:
            write_text(ranges, to_ranges(saved.scaling), UNMARKED)
    write_text(path, text, MODEL_FILES[format])


def load(path: str | PathLike[str], *, ranges: str | PathLike[str] | None = None) -> Model:
    """Read a model file of qpsvm's, LIBSVM's or LIBLINEAR's.

    Args:
        path: The file. One that is damaged, or of a later format version, is a `ValueError`.
        ranges: For LIBSVM's and LIBLINEAR's, the file that `svm-scale -s` wrote, by which the model
            then scales its rows. By default it is PATH.range, if that exists. Give "none" if your
            rows are scaled already.

    Returns:
        A model with `predict`, `decision_function`, `predict_proba`, `classes`, `parameters` and
        `certificates`.

    >>> import qpsvm
    >>> save(qpsvm.solve(qpsvm.Problem([[0], [2]], ["no", "yes"])), "model.json")
    >>> load("model.json").predict([[3]]).tolist()
    ['yes']
    """
    if not Path(path).is_file():
        raise ValueError(f"there is no model file {path}")
    fault = "is damaged, or is not a model file"
    try:
        text = read_text(Path(path))
        if (is_libsvm := is_libsvm_model(text)) or is_liblinear_model(text):
            fault = f"cannot be read as a {'LIBSVM' if is_libsvm else 'LIBLINEAR'} model"
            saved, notes = (from_libsvm if is_libsvm else from_liblinear)(text)
            for note in notes:
                warnings.warn(f"{path}: {note}", stacklevel=2)
            return with_range_file(saved, Path(path), ranges)
        if text.startswith("SVM-"):
            fault = "is not read"
            raise ValueError("it is a model of SVM-light's. Train again with qpsvm or LIBSVM.")
        if ranges not in (None, "none"):
            fault = "takes no range file"
            raise ValueError("a model file of qpsvm's holds its own scaling")
        content = json.loads(text)
        if content["format"] != FORMAT:
            raise ValueError("it is another kind of JSON file")
        version = content["version"]
        if version <= VERSION:
            if content["sha256"] != _checksum(content["model"]):
                raise ValueError("its checksum does not match")
            _refuse_unknown(content, ("format", "version", "sha256", "model"))
            return _decode(content["model"])
    except (ValueError, KeyError, TypeError, IndexError, RecursionError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"{path} {fault}: {cause}") from None
    raise ValueError(
        f"{path} has format version {version}, and this qpsvm reads up to {VERSION}: upgrade qpsvm"
    )


def _refuse_unknown(entries: dict[str, Any], known: Iterable[str]) -> None:
    if unknown := sorted(set(entries) - set(known)):
        raise ValueError(f"it holds {unknown[0]!r}, which this qpsvm does not know")


def _checksum(body: Any) -> str:
    return hashlib.sha256(json.dumps(body, sort_keys=True).encode()).hexdigest()


def _encode(model: Model) -> str:
    vectors = model.vectors
    if model.classes.dtype.kind not in "biufUO":
        raise ValueError(f"labels of type {model.classes.dtype} cannot be written to a model file")
    if sparse.issparse(vectors):
        assert vectors is not None
        vectors = {"values": vectors.data, "columns": vectors.indices, "starts": vectors.indptr}
    body: dict[str, Any] = {
        "machine": model.machine,
        "task": model.task.name,
        "one_vs_rest": model.one_vs_rest,
        "classes": model.classes,
        "tie_order": model.tie_order,
        "kernel": describe(model.kernel),
        "parameters": model.parameters,
        "layout": asdict(model.layout),
        "selection": model.class_groups,
        "encoding": model.encoding and asdict(model.encoding),
        "scaling": model.scaling and asdict(model.scaling),
        "certificates": [asdict(certificate) for certificate in model.certificates],
        "machines": [_function_entry(function, model) for function in model.functions],
        "vectors": vectors,
    }
    if model.sigmoids is not None:
        body["sigmoids"] = model.sigmoids
    plain = json.loads(to_json(body))
    content = {"format": FORMAT, "version": VERSION, "sha256": _checksum(plain), "model": plain}
    return json.dumps(content, ensure_ascii=False) + "\n"


def _function_entry(function: DecisionFunction, model: Model) -> dict[str, Any]:
    """Return a function's fields. A sparse w is left out if its support vectors give it back."""
    entry = {"rows": function.rows, "coef": function.coef, "b": function.b}
    if sparse.issparse(function.w) and sparse.issparse(model.vectors):
        assert model.vectors is not None
        both = sparse.vstack([function.w, model.vectors[function.rows]], format="csr")
        both = columns.narrow_rows(both) if (columns := UsedColumns.of(both)) else both
        mismatch = np.append(-1.0, function.coef) @ both
        if (abs(both[1:]) @ abs(mismatch)).max(initial=0.0) <= _SAME_DECISION:
            return entry | {"w": None}
    return entry | {"w": function.dense_w}


def _decode(body: dict[str, Any]) -> Model:
    _refuse_unknown(body, _MODEL_KEYS)
    for entry in body["machines"]:
        _refuse_unknown(entry, (field.name for field in fields(DecisionFunction)))
    _refuse_unknown(body["scaling"] or {}, (field.name for field in fields(Scaling)))
    layout, numbers = Layout(**body["layout"]), dict(body["kernel"])
    encoding = _encoding(body["encoding"], layout) if body.get("encoding") else None
    d, classes = len(encoding.columns) if encoding else layout.n_features, np.array(body["classes"])
    kernel, vectors = KERNELS[numbers.pop("name")](**numbers), _vectors(body["vectors"], d)
    kind, one_vs_rest = body.get("machine", "svc"), body.get("one_vs_rest", False)
    task, expected = TASKS[body["task"]] if "task" in body else task_of(kind), 1
    if task is CLASSIFICATION:
        expected = len(classes) if one_vs_rest else len(class_pairs(len(classes)))
    if len(body["machines"]) != expected:
        raise ValueError(f"it has {len(body['machines'])} functions where {expected} are needed")
    functions = []
    for entry in body["machines"]:
        rows = np.array(entry["rows"], dtype=np.intp)
        if not ((rows >= 0) & (rows < (d if vectors is None else vectors.shape[0]))).all():
            raise ValueError("a function refers to a support vector that is not there")
        w = None if entry["w"] is None else as_vector(entry["w"], "w", d)
        coef = as_vector(entry["coef"], "coef", len(rows))
        functions.append(DecisionFunction(rows, coef, float(entry["b"]), w))
    scaling = body["scaling"] and Scaling(
        body["scaling"]["method"],
        *(as_vector(body["scaling"][k], k, d) for k in ("centre", "spread")),
    )
    certificates = [
        Certificate(
            **{key: float(entry[key]) for key in ("primal", "dual", "gap", "rounding")},
            residuals={name: float(value) for name, value in entry["residuals"].items()},
            kernel_check=entry["kernel_check"],
        )
        for entry in body["certificates"]
    ]
    parameters = {k: float(v) if k == "C" else v for k, v in body["parameters"].items()}
    ties = body["tie_order"] and np.arange(len(classes))[body["tie_order"]]
    sigmoids = body.get("sigmoids")
    if sigmoids is not None:
        if task is not CLASSIFICATION or one_vs_rest or np.shape(sigmoids) != (expected, 2):
            raise ValueError("its sigmoids are not two numbers for each pair of classes")
        sigmoids = as_features(sigmoids, "sigmoids")
    model = Model(kernel, classes, vectors, functions, layout, kind, task.name, one_vs_rest, ties)
    model = replace(model, sigmoids=sigmoids, scaling=scaling, class_groups=body["selection"])
    return replace(model, parameters=parameters, certificates=certificates, encoding=encoding)


def _encoding(stored: dict[str, Any], layout: Layout) -> Encoding:
    _refuse_unknown(stored, (field.name for field in fields(Encoding)))
    columns, categories = np.array(stored["columns"], np.intp), stored["categories"]
    fills, known = np.array(stored["fills"], float), layout.categories or ()
    for column, category, _ in zip(columns, categories, fills, strict=True):
        if len(known) != layout.n_features or (category is None) != (known[column] is None):
            raise ValueError("its encoding does not fit its columns")
    return Encoding(columns, categories, fills)


def _vectors(stored: Any, d: int) -> Features | None:
    if stored is None:
        return None
    if stored == [] or (isinstance(stored, dict) and stored["starts"] == [0]):
        return np.empty((0, d))  # a tube that holds every row has no support vectors
    if isinstance(stored, list):
        return as_features(np.reshape(stored, (len(stored), d)))
    parts = stored["values"], stored["columns"], stored["starts"]
    vectors = sparse.csr_array(parts, shape=(len(stored["starts"]) - 1, d))
    vectors.check_format()  # the compiled loops trust these indices
    return as_features(vectors)
