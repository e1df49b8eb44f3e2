"""Answering questions about one version of an index. Start at `index`."""
