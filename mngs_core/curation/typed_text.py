"""From what a person types into a search box to a filter."""

import re

from mngs_core.errors import UsageError
from mngs_core.search.collection import MIN_ID_DIGITS, Collection
from mngs_core.search.filters.fields import METADATA_PREFIX, Fields
from mngs_core.search.filters.parser import Condition, Expression, parse, quoted

MAX_WORDS, MAX_COLUMNS = 12, 12
_DESCRIBING = ("path", "label", "tag", "property.keywords", "property.title")
_ID = re.compile(rf"[0-9a-f]{{{MIN_ID_DIGITS},32}}")


def is_filter(fields: Fields, text: str) -> bool:
    """Tell whether a text is a filter on fields that exist, unlike ``dogs in (snow)``."""
    try:
        return _names_fields(fields, parse(text))
    except UsageError:
        return False


def filter_for(collection: Collection, fields: Fields, text: str) -> str:
    """Return the filter for a filter, a whole path, an id, or words.

    Each word must be part of a file's path, label, tags, keywords, title or metadata.
    """
    text = text.strip()
    if is_filter(fields, text):
        return text
    if text.startswith(("/", "s3://")):
        return f"path = {quoted(text)} or folder = {quoted(text)} or path contains {quoted(text)}"
    if _ID.fullmatch(text) and len(rows := collection.rows_starting(text)) == 1:
        paths = map(collection.path_of, collection.files_of(rows[0])[:100].tolist())
        return f"path in ({', '.join(map(quoted, paths))})"
    columns = (quoted(METADATA_PREFIX + key) for key in fields.metadata_keys[:MAX_COLUMNS])
    names = [*_DESCRIBING, *columns]
    words = text.split()
    if len(words) > MAX_WORDS:
        words = [text]
    return " and ".join(
        f"({' or '.join(f'{name} contains {quoted(word)}' for name in names)})" for word in words
    )


def _names_fields(fields: Fields, expression: Expression) -> bool:
    if isinstance(expression, Condition):
        return bool(fields.resolve(expression.field))
    return all(_names_fields(fields, term) for term in expression.terms)
