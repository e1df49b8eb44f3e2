"""Tables that list image files and carry their metadata."""
