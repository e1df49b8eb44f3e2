"""The HTTP API and the page, assembled by `app.create_app`. See docs/reference/http-api.md."""
