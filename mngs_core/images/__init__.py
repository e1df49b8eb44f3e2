"""Listing and reading sources, and the one decoder."""
