"""What indexing and querying share: an image to its features, and features to codes."""
