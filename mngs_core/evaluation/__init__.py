"""Metrics, and the protocols that measure retrieval and clustering with them."""
