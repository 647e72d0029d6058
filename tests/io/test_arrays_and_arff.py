import gzip
import warnings

import numpy as np
import pytest
from scipy import sparse
from scipy.io import savemat

import qpsvm
from tests.helpers import HERE

FILES = HERE / "io/files"
HEADER = (
    "@relation r\n@attribute x numeric\n@attribute n real\n@attribute class {a,'b c','?'}\n@data\n"
)


def test_arff_follows_wekas_tokenizer():
    with pytest.warns(UserWarning, match="indicator in rows"):
        X, y = qpsvm.load_data(FILES / "weka-quoting.arff", ignore="sown")
    assert X.tolist() == [[1.5, 1, 0], [3.5, 0, 1], [1, 1, 0], [4, 0, 1]]
    assert y.tolist() == ["'(-inf-5]'", "it's high"] * 2


def test_a_sparse_arff_row_leaves_out_zeros_and_the_first_class(tmp_path):
    (tmp_path / "rows.arff").write_text(HEADER + "{1 2.5}\n{0 1, 2 'b\\040c'} % a note\n{}\n")
    X, y = qpsvm.load_data(tmp_path / "rows.arff")
    assert (X.toarray().tolist(), y.tolist()) == ([[0, 2.5], [1, 0], [0, 0]], ["a", "b c", "a"])


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("1,2,'b c", "left open"),
        ("1,2,c", "not among the values"),
        ("1,,a", "2 values for 3"),
        ("1,?,a", "missing"),
        ("1,2,a,{3}", "weight"),
        ("{1 2, 0 1}", "rising from 0"),
    ],
)
def test_a_faulty_arff_row_is_named(tmp_path, row, message):
    (tmp_path / "rows.arff").write_text(f"{HEADER}1,2,a\n{row}\n")
    with pytest.raises(ValueError, match=f"line 7.*{message}"):
        qpsvm.load_data(tmp_path / "rows.arff")


def test_points_in_columns_and_images_become_rows(tmp_path):
    with pytest.warns(UserWarning, match="points in columns"):
        assert qpsvm.load_data(FILES / "points-in-columns.mat")[0].shape == (52, 2)
    images = np.arange(24.0).reshape(4, 1, 2, 3)
    for stored in (images, np.moveaxis(images, 0, -1)):
        np.savez(tmp_path / "images.npz", X=stored, y=[0, 1, 0, 1])
        with pytest.warns(UserWarning, match="each 1 × 2 × 3 image"):
            X, _ = qpsvm.load_data(tmp_path / "images.npz")
        assert X.tolist() == images.reshape(4, 6).tolist()


def test_a_faulty_mat_file_is_explained(tmp_path):
    with pytest.raises(ValueError, match=r"label of row \d+ is missing"):
        qpsvm.load_data(FILES / "empty-label.mat")
    savemat(tmp_path / "struct.mat", {"X": np.eye(2), "y": {"labels": [0, 1]}})
    with pytest.raises(ValueError, match="y is a struct"):
        qpsvm.load_data(tmp_path / "struct.mat")
    (tmp_path / "packed.mat").write_bytes(gzip.compress(b"# Created by Octave"))
    with pytest.raises(ValueError, match="-v7"):
        qpsvm.load_data(tmp_path / "packed.mat")


def test_a_sparse_mat_file_reads_without_a_warning(tmp_path):
    savemat(tmp_path / "sparse.mat", {"X": sparse.eye_array(4, format="csc"), "y": [0, 1, 0, 1]})
    with warnings.catch_warnings(action="error"):
        assert qpsvm.load_data(tmp_path / "sparse.mat")[0].toarray().tolist() == np.eye(4).tolist()
