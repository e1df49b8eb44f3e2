"""Index a collection of images, search it by example and see its groups."""
