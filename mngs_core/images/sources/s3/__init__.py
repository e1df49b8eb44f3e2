"""Listing and reading source objects on S3."""
