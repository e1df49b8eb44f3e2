"""Reviewing and cleaning a collection: clusters, duplicates, outliers, the map and exports."""
