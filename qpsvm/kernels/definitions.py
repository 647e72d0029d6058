"""The kernels. Each is a frozen value that can be called on two tables of rows."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from qpsvm.kernels import panels
from qpsvm.kernels.combined import ConstantGram, TanhGram, combined_gram
from qpsvm.kernels.gram import FunctionGram, Gram
from qpsvm.kernels.native import LinearGram, native_gram, native_grams_against
from qpsvm.kernels.panels import Formula
from qpsvm.kernels.points import Points, is_numeric_table
from qpsvm.kernels.stored import StoredGram
from qpsvm.numerics.arrays import Features, Matrix, as_features, positive
from qpsvm.pickling import Pickled
from qpsvm.reporting.notebook import html_table
from qpsvm.reporting.spelling import counted

# A power multiplies its base's rounding error by the degree: here float64 keeps only six digits.
MAX_DEGREE = 10**9


class Kernel(Pickled, ABC):
    """k(x, z). Sums, products and positive multiples of kernels are kernels.

    Calling a kernel on two tables of rows returns the matrix of its values. A model file holds
    only the plain built-in kernels, so `save` refuses a sum or a product.

    >>> (2 * Linear() + 1)([[1, 2]], [[3, 4]]).tolist()
    [[23.0]]
    """

    @property
    @abstractmethod
    def formula(self) -> str:
        """The right-hand side of k(x, z) = ..., with this kernel's numbers."""

    @abstractmethod
    def _gram(self, A: Features, B: Features) -> Gram:
        """Return the operator for K[i, j] = k(A[i], B[j]). Entries are computed on demand."""

    def _grams_against(self, B: Features) -> Callable[[Features], Gram]:
        """Return `_gram` as a function of A, for a model that meets many tables of new rows."""
        return lambda A: self._gram(A, B)

    @property
    def _always_valid(self) -> bool:
        """Whether Mercer's condition holds on any rows, so that it needs no test."""
        return True

    def _features(self, X: Features) -> Features | None:
        """Return φ(X), if the model is to keep an explicit w."""
        return None

    def _takes_as_they_are(self, X: Any) -> bool:
        """Return whether the points of X are to be passed on, and not converted to float64."""
        return False

    def __call__(self, A: Any, B: Any = None) -> Matrix:
        """Return the matrix of k(a, b) over the rows of A and of B, which defaults to A."""
        if self._takes_as_they_are(A):
            A, B = Points.of(A), Points.of(A if B is None else B)
        else:
            A = as_features(A, "A")
            B = A if B is None else as_features(B, "B")
        if A.shape[1] != B.shape[1]:
            raise ValueError(f"A has {counted(A.shape[1], 'feature')} but B has {B.shape[1]}")
        return self._gram(A, B).block(np.arange(A.shape[0]), np.arange(B.shape[0]))

    def __add__(self, other: Any) -> Kernel:
        return Combination(np.add, self, _operand(other))

    def __mul__(self, other: Any) -> Kernel:
        return Combination(np.multiply, self, _operand(other))

    def __radd__(self, other: Any) -> Kernel:
        return Combination(np.add, _operand(other), self)

    def __rmul__(self, other: Any) -> Kernel:
        return Combination(np.multiply, _operand(other), self)

    def _repr_html_(self) -> str:
        return html_table("Kernel", {"k(x, z)": self.formula})


@dataclass(frozen=True)
class Linear(Kernel):
    """k(x, z) = x·z, the default kernel. It has no parameters, and its solutions have a `w`.

    >>> Linear()([[1, 2], [3, 4]]).tolist()
    [[5.0, 11.0], [11.0, 25.0]]
    """

    @property
    def formula(self) -> str:
        return "x·z"

    def _gram(self, A: Features, B: Features) -> Gram:
        return LinearGram(A, B)

    def _features(self, X: Features) -> Features:
        return X


@dataclass(frozen=True, init=False)
class RBF(Kernel):
    """k(x, z) = exp(-gamma ‖x - z‖²), the Gaussian kernel.

    Args:
        gamma: A positive number. The larger it is, the narrower the kernel.
        sigma: The width σ of exp(-‖x - z‖² / 2σ²), in place of gamma. Only gamma is kept.

    >>> RBF(sigma=0.5)
    RBF(gamma=2.0)
    """

    gamma: float

    def __init__(self, gamma: float | None = None, *, sigma: float | None = None) -> None:
        if (gamma is None) == (sigma is None):
            raise TypeError("RBF takes either gamma, or sigma for gamma = 1 / (2 sigma²)")
        if sigma is not None:
            sigma = positive(sigma, "sigma")
            gamma = 0.5 / sigma / sigma
        object.__setattr__(self, "gamma", gamma)
        _check_numbers(self)

    @property
    def formula(self) -> str:
        return f"exp(-{_factor(self.gamma)}‖x - z‖²)"

    def _gram(self, A: Features, B: Features) -> Gram:
        return native_gram(Formula(panels.RBF, float(self.gamma)), A, B)

    def _grams_against(self, B: Features) -> Callable[[Features], Gram]:
        return native_grams_against(Formula(panels.RBF, float(self.gamma)), B)


@dataclass(frozen=True)
class Laplacian(Kernel):
    """k(x, z) = exp(-gamma ‖x - z‖₁), with the sum of absolute differences.

    Args:
        gamma: A positive number. The larger it is, the narrower the kernel.

    >>> Laplacian(0.5)([[0, 0]], [[1, 1]]).round(4).tolist()  # exp(-1)
    [[0.3679]]
    """

    gamma: float

    def __post_init__(self) -> None:
        _check_numbers(self)

    @property
    def formula(self) -> str:
        return f"exp(-{_factor(self.gamma)}‖x - z‖₁)"

    def _gram(self, A: Features, B: Features) -> Gram:
        return native_gram(Formula(panels.LAPLACIAN, float(self.gamma)), A, B)


@dataclass(frozen=True)
class Polynomial(Kernel):
    """k(x, z) = (gamma x·z + coef0) ^ degree.

    Args:
        degree: A whole number from 1 to 10⁹. High degrees need scaled features.
        gamma: A positive factor.
        coef0: With 0, every term has the full degree. Below 0 the kernel may break Mercer's
            condition, and is tested on the training rows.

    >>> Polynomial(2)([[1, 2]], [[3, 4]]).tolist()  # (11 + 1)²
    [[144.0]]
    """

    degree: int
    gamma: float = 1.0
    coef0: float = 1.0

    def __post_init__(self) -> None:
        if not isinstance(self.degree, Integral) or not 1 <= self.degree <= MAX_DEGREE:
            raise ValueError(
                f"degree must be a whole number from 1 to {MAX_DEGREE:,}, not {self.degree!r}"
            )
        _check_numbers(self)

    @property
    def formula(self) -> str:
        return f"({_affine(self.gamma, self.coef0)})^{self.degree}"

    @property
    def _always_valid(self) -> bool:
        return self.coef0 >= 0

    def _gram(self, A: Features, B: Features) -> Gram:
        numbers = float(self.gamma), float(self.coef0), int(self.degree)
        return native_gram(Formula(panels.POLYNOMIAL, *numbers), A, B)


@dataclass(frozen=True)
class Sigmoid(Kernel):
    """k(x, z) = tanh(gamma x·z + coef0).

    On most data it breaks Mercer's condition, and `solve` raises `IndefiniteKernelError`.

    Args:
        gamma: A positive factor.
        coef0: Any finite number.

    >>> Sigmoid(1, 0)([[1]]).round(4).tolist()
    [[0.7616]]
    """

    gamma: float
    coef0: float

    def __post_init__(self) -> None:
        _check_numbers(self)

    @property
    def formula(self) -> str:
        return f"tanh({_affine(self.gamma, self.coef0)})"

    @property
    def _always_valid(self) -> bool:
        return False

    def _gram(self, A: Features, B: Features) -> Gram:
        return TanhGram(Polynomial(1, self.gamma, self.coef0)._gram(A, B))


@dataclass(frozen=True)
class Precomputed(Kernel):
    """The problem's X is the kernel matrix K itself. It has no parameters.

    K must be square and pass Mercer's test. To predict, give each new point as its row of kernel
    values with all the training rows. It cannot be added to or multiplied by another kernel.

    >>> import qpsvm
    >>> problem = qpsvm.Problem([[1, -1], [-1, 1]], ["no", "yes"], kernel=Precomputed())
    >>> qpsvm.solve(problem).predict([[-3, 3]]).tolist()
    ['yes']
    """

    @property
    def formula(self) -> str:
        return "the given matrix"

    @property
    def _always_valid(self) -> bool:
        return False

    def _gram(self, A: Features, B: Features) -> Gram:
        return StoredGram(A, symmetric=A is B)


@dataclass(frozen=True)
class FeatureMap(Kernel):
    """k(x, z) = φ(x)·φ(z) for a φ of your own. Its solutions have a `w`, in the space of φ.

    Args:
        phi: A function from a table of rows to a table of features, with as many rows. A model
            file holds no code, so `save` refuses this kernel.

    >>> FeatureMap(lambda X: np.hstack([X, X**2]))([[2]], [[3]]).tolist()  # 2·3 + 4·9
    [[42.0]]
    """

    phi: Callable[[Any], Any]

    def __post_init__(self) -> None:
        if not callable(self.phi):
            raise ValueError(f"phi must be a function of a table of rows, not {self.phi!r}")

    @property
    def formula(self) -> str:
        return "φ(x)·φ(z)"

    def _gram(self, A: Features, B: Features) -> Gram:
        mapped = self._features(A)
        return LinearGram(mapped, mapped if B is A else self._features(B))

    def _features(self, X: Features) -> Features:
        # Both are copied, since phi may write to its input or keep the array that it returns.
        mapped = as_features(self.phi(X.copy()), "phi(X)", copy=True)
        if mapped.shape[0] != X.shape[0]:
            raise ValueError(f"phi turned {X.shape[0]} rows into {mapped.shape[0]}")
        return mapped


@dataclass(frozen=True)
class Function(Kernel):
    """A kernel that your own function computes. A plain function given as a kernel becomes one.

    It must pass Mercer's test on the training rows. A model file holds no code, so `save`
    refuses this kernel.

    Args:
        function: Takes two batches of points A and B, and returns the matrix of k(a, b).
        convert: Whether tables of numbers arrive as float64 arrays. Anything else, such as a list
            of strings, always arrives as it was given.

    >>> def shared_letters(A, B):
    ...     return [[len(set(a) & set(b)) for b in B] for a in A]
    >>> Function(shared_letters)(["cat", "cart"]).tolist()
    [[3.0, 3.0], [3.0, 4.0]]
    """

    function: Callable[[Any, Any], Any]
    convert: bool = True

    def _takes_as_they_are(self, X: Any) -> bool:
        return not (self.convert and is_numeric_table(X))

    @property
    def formula(self) -> str:
        return f"{getattr(self.function, '__name__', 'function')}(x, z)"

    @property
    def _always_valid(self) -> bool:
        return False

    def _gram(self, A: Features, B: Features) -> Gram:
        return FunctionGram(self.function, A, B)


@dataclass(frozen=True)
class Constant(Kernel):
    """k(x, z) = value, which is what a number in a sum or product of kernels becomes."""

    value: float

    @property
    def formula(self) -> str:
        return f"{self.value:g}"

    def _gram(self, A: Features, B: Features) -> Gram:
        return ConstantGram(self.value, (A.shape[0], B.shape[0]))


@dataclass(frozen=True)
class Combination(Kernel):
    """The sum or the product of two kernels."""

    operation: np.ufunc  # np.add or np.multiply
    left: Kernel
    right: Kernel

    def __post_init__(self) -> None:
        if Precomputed() in (self.left, self.right):
            raise ValueError("combine the precomputed matrices themselves, then use Precomputed()")

    @property
    def formula(self) -> str:
        if self.operation is np.add:
            return f"({self.left.formula} + {self.right.formula})"
        return f"{self.left.formula} × {self.right.formula}"

    @property
    def _always_valid(self) -> bool:
        return self.left._always_valid and self.right._always_valid

    def _gram(self, A: Features, B: Features) -> Gram:
        return combined_gram(self.operation, self.left._gram(A, B), self.right._gram(A, B))


def as_kernel(kernel: Any) -> Kernel:
    """Return a `Kernel` as it is, and wrap a function (A, B) -> block in one."""
    if isinstance(kernel, Kernel):
        return kernel
    if callable(kernel) and not isinstance(kernel, type):
        return Function(kernel)
    raise ValueError(
        f"kernel must be an instance such as qpsvm.Linear() or qpsvm.RBF(gamma=0.5), "
        f"or a function (A, B) -> Gram block, not {kernel!r}"
    )


def _operand(other: Any) -> Kernel:
    """Return the other side of + or * as a kernel."""
    if isinstance(other, Real):
        return Constant(positive(other, "a number combined with a kernel"))
    return as_kernel(other)


def _check_numbers(kernel: RBF | Laplacian | Polynomial | Sigmoid) -> None:
    positive(kernel.gamma, "gamma")
    coef0 = getattr(kernel, "coef0", 0.0)
    if not (isinstance(coef0, Real) and math.isfinite(coef0)):
        raise ValueError(f"coef0 must be a finite number, not {coef0!r}")


def _factor(number: float) -> str:
    """Return a number as it is written before a product, where 1 is left out."""
    return "" if number == 1 else f"{float(number):g} "


def _affine(gamma: float, coef0: float) -> str:
    """Return the text of gamma x·z + coef0, without a factor of 1 or a term of 0."""
    product = f"{_factor(gamma)}x·z"
    if coef0 == 0:
        return product
    return f"{product} {'-' if coef0 < 0 else '+'} {abs(float(coef0)):g}"
