"""Approximate nearest neighbours: an IVF index over PCA-reduced int8 codes, and a k-NN graph."""
