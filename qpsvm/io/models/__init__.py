"""Model files, ours and LIBSVM's."""
