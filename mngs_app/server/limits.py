"""Limits on one request. Anything more is refused before work starts."""

MAX_UPLOAD_BYTES = 64_000_000
# Room for the form's boundaries and the file's name.
MAX_BODY_BYTES = MAX_UPLOAD_BYTES + 16_384
UPLOAD_TIMEOUT_S = 20.0
MAX_K = 1000
MAX_SEARCH_OFFSET = 1000
MAX_TEXT = 1000
MAX_PAGE = 500
MAX_THUMBNAILS = 100
MAX_PREVIEW_SIDE = 2048
MAX_OUTLIERS = 1000
