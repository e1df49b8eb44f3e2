"""The API, one subject a module. A request takes the current edition once, and keeps to it."""
