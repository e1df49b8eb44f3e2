"""MNGS: kernel fusion, NMF, a Gaussian mixture and the merge. Start at `estimator`."""
