"""Tables in text that list image files and carry their metadata."""
