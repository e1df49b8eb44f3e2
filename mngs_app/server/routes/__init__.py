"""The routes, by subject. A request takes the current snapshot once, and uses only that."""
