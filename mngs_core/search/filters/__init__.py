"""The `where` language: its parser, its fields and its evaluation."""
