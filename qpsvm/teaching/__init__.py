"""The SVM with its working shown: the QP, the KKT report, exact answers, traces and theory."""
