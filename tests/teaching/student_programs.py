"""Right and wrong programs, as the students of an optimization course write them."""

import numpy as np


def by_cvxpy(X, y, C):
    import cvxpy as cp

    w, b = cp.Variable(X.shape[1]), cp.Variable()
    hinge = cp.sum(cp.pos(1 - cp.multiply(y, X @ w + b)))
    cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + C * hinge)).solve()
    return w.value, b.value


def barrier(K, y, C, report=lambda *_, **__: None):
    Q, n = K * np.outer(y, y), len(y)
    alpha = C / 2 / np.where(y > 0, (y > 0).sum(), (y < 0).sum())
    for mu in C * 0.3 ** np.arange(14):
        for _ in range(8):
            slope = 1 - Q @ alpha + mu / alpha - mu / (C - alpha)
            hessian = Q + np.diag(mu / alpha**2 + mu / (C - alpha) ** 2)
            found = np.linalg.solve(np.block([[hessian, y[:, None]], [y, 0]]), np.append(slope, 0))
            step, b = found[:n], found[n]
            alpha = alpha + step / max(1, np.maximum(-step / alpha, step / (C - alpha)).max() / 0.9)
        report(alpha, b, barrier=mu)
    return alpha, b


def admm(X, y, C, report, rho=1.0):
    """Split z = 1 - y(Xw + b), whose proximal step is that of the hinge."""
    A, rho = y[:, None] * np.c_[X, np.ones(len(y))], rho * C
    inverse = np.linalg.inv(np.diag([1.0] * X.shape[1] + [0.0]) + rho * A.T @ A)
    z, u = np.zeros((2, len(y)))
    for step in range(3000):
        x = inverse @ (rho * A.T @ (1 - z - u))
        v = 1 - A @ x - u
        z, before = v - np.clip(v, 0, C / rho), z
        u = u + A @ x + z - 1
        if step % 100 == 0:
            residuals = np.linalg.norm([A @ x + z - 1, z - before], axis=1)
            report(x[:-1], x[-1], r=residuals[0], s=residuals[1])
    return {"w": x[:-1], "b": x[-1]}


def smo(X, y, C):
    K, alpha = X @ X.T, np.zeros(len(y))
    while True:
        gradient = y - K @ (alpha * y)
        up, down = np.where(y > 0, C - alpha, alpha), np.where(y > 0, alpha, C - alpha)
        i = np.argmax(np.where(up > 0, gradient, -np.inf))
        j = np.argmin(np.where(down > 0, gradient, np.inf))
        if (violation := gradient[i] - gradient[j]) < 1e-4:
            return alpha
        step = min(violation / (K[i, i] + K[j, j] - 2 * K[i, j]), up[i], down[j])
        alpha[i], alpha[j] = alpha[i] + y[i] * step, alpha[j] - y[j] * step


def libsvm(X, y, C, **kernel):
    from sklearn.svm import SVC

    fitted = SVC(C=C, tol=1e-7, **kernel or {"kernel": "linear"}).fit(X, y)
    coef = np.bincount(fitted.support_, fitted.dual_coef_[0], len(y))
    return abs(coef), fitted.intercept_[0], coef @ X


def primal(X, y, C, penalty="l2", squared=False, b_cost=0.0, has_b=True):
    import cvxpy as cp

    w, b = cp.Variable(X.shape[1]), cp.Variable()
    slack = cp.pos(1 - cp.multiply(y, X @ w + b * has_b))
    size = cp.norm1(w) if penalty == "l1" else cp.sum_squares(w) / 2
    loss = cp.sum_squares(slack) if squared else cp.sum(slack)
    cp.Problem(cp.Minimize(size + b_cost * b**2 / 2 + C * loss)).solve("CLARABEL")
    return w.value, b.value * has_b


def hard_margin(X, y, C):
    alpha, b, w = libsvm(X, y, 1e3)
    return (w, b) if alpha.max() < 1e3 else None  # CVXPY has no value for an infeasible problem


def b_from(X, y, C, only_free):
    alpha, _, w = libsvm(X, y, C)
    return w, (y - X @ w)[(alpha > 0) & ((alpha < C) | (not only_free))].mean()


def scaled(X, y, C, alpha=None, b=1, w=1):
    found = libsvm(X, y, C)
    return (w * found[2], b * found[1]) if alpha is None else alpha(found[0])


RIGHT = [by_cvxpy, barrier, admm, smo]
WRONG = {
    "y·α for α": lambda X, y, C: scaled(X, y, C, lambda alpha: alpha * y),
    "α/C for α": lambda X, y, C: scaled(X, y, C, lambda alpha: alpha / C),
    "α rescaled": lambda X, y, C: scaled(X, y, C, lambda alpha: alpha / alpha.sum()),
    "sign of b": lambda X, y, C: scaled(X, y, C, b=-1),
    "swapped labels": lambda X, y, C: scaled(X, -y, C),
    "w and b rescaled": lambda X, y, C: scaled(X, y, C, b=3, w=3),
    "b from bounded rows": lambda X, y, C: b_from(X, y, C, only_free=False),
    "b needs a free support vector": lambda X, y, C: b_from(X, y, C, only_free=True),
    "no intercept": lambda X, y, C: primal(X, y, C, has_b=False),
    "penalised b": lambda X, y, C: primal(X, y, C, b_cost=1),
    "ℓ1 norm": lambda X, y, C: primal(X, y, C, penalty="l1"),
    "squared hinge": lambda X, y, C: primal(X, y, C, squared=True),
    "missing ½": lambda X, y, C: scaled(X, y, C / 2),
    "C/n for C": lambda X, y, C: scaled(X, y, C / len(y)),
    "nC for C": lambda X, y, C: scaled(X, y, C * len(y)),
    "another C": lambda X, y, C: scaled(X, y, 1.0),
    "hard margin for soft": hard_margin,
    "standardised features": lambda X, y, C: scaled((X - X.mean(0)) / X.std(0), y, C),
    "γ against σ": lambda X, y, C, gamma: libsvm(X, y, C, gamma=0.5 / gamma**2)[:2],
}
