"""The HTTP API and the page's files. `app.create_app` puts them together; see docs/web.md."""
