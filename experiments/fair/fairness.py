"""Equal opportunity for a linear SVM (Donini, Oneto, Ben-David, Shawe-Taylor and Pontil, 2018)."""

import numpy as np

import qpsvm

HIGH = ">50K"


def equal_opportunity(X, y, attributes):
    """Among the rows that earn more, f has the same mean for women as for men."""
    women, men = (X[(y == HIGH) & (attributes == sex)].mean(axis=0) for sex in ("Female", "Male"))
    return [qpsvm.WeightConstraint(women - men, low=0, high=0)]


def fair_svm():
    return qpsvm.SVC(kernel="linear", constraints=equal_opportunity)


def gap_in_true_positive_rate(model, X, y, attributes):
    is_found = model.predict(X) == HIGH
    women, men = (
        np.mean(is_found[(y == HIGH) & (attributes == sex)]) for sex in ("Female", "Male")
    )
    return abs(women - men)
