"""LRNTF: graph-regularised nonnegative tensor factorisation. Start at `estimator`."""
