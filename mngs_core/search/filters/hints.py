"""Suggest what was meant where a value in a filter matches no file."""

import contextlib
import difflib
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mngs_core.errors import UsageError
from mngs_core.search.file_properties import DESCRIPTIVE, PROPERTY_PREFIX
from mngs_core.search.filters.evaluate import evaluate_condition
from mngs_core.search.filters.fields import (
    METADATA_PREFIX,
    NAME,
    NUMERIC,
    NUMERIC_PROPERTIES,
    Fields,
    fold,
)
from mngs_core.search.filters.parser import Condition, Expression, Value, parse
from mngs_core.search.issues import ISSUE

# Each value costs a pass over its field, and each candidate about 20 microseconds.
MAX_VALUES, MAX_CANDIDATES = 20, 5000
_SUGGESTIONS, _LONGEST = 3, 200


def filter_hints(fields: Fields, where: str) -> list[str]:
    """Return a sentence for each folder or text in the filter that no file has."""
    asked = [
        Condition(one.field, one.operator, (value,))
        for one in _conditions(parse(where))
        for value in one.values
        if value.quoted or fold(value.text) != "null"
    ]
    hints = (_hint(fields, one) for one in list(dict.fromkeys(asked))[:MAX_VALUES])
    return list(filter(None, hints))


def _conditions(expression: Expression) -> Iterator[Condition]:
    if isinstance(expression, Condition):
        yield expression
    else:
        for term in expression.terms:
            yield from _conditions(term)


def _hint(fields: Fields, condition: Condition) -> str | None:
    name, [value] = fields.resolve(condition.field), condition.values
    plain = fold(name.removeprefix(METADATA_PREFIX))
    is_hiding = name.startswith(METADATA_PREFIX) and plain in (*DESCRIPTIVE, NAME)
    is_text = name not in (*NUMERIC, *NUMERIC_PROPERTIES, "captured", ISSUE)
    is_lookup = is_text and condition.operator in ("in", "contains")
    if not (is_hiding or is_lookup) or evaluate_condition(fields, condition).any():
        return None
    if is_hiding and _matches_property(fields, condition, plain):
        return (
            f"where: {plain} is a column of your metadata, in which nothing matches; "
            f"did you mean {PROPERTY_PREFIX}{plain}?"
        )
    if not is_lookup:
        return None
    close = " or ".join(map(repr, _closest(fields, name, value)))
    problem = f"where: no file has the {condition.field} {value.text[:_LONGEST]!r}"
    return f"{problem}; did you mean {close}?" if close else problem


def _matches_property(fields: Fields, condition: Condition, name: str) -> bool:
    hidden = Condition(PROPERTY_PREFIX + name, condition.operator, condition.values)
    with contextlib.suppress(UsageError):  # the value may suit only the column
        return bool(evaluate_condition(fields, hidden).any())
    return False


def _closest(fields: Fields, name: str, value: Value) -> list[str]:
    """Return the field's values that are spelled most like this one, or else that contain it."""
    text = fold(value.text)[:_LONGEST]
    field = fields.field(name, name in ("path", "folder") and text.startswith(("/", "s3://")))
    texts = field.texts.filter(np.isnan(field.numbers)).unique()
    texts = texts.filter(pc.less_equal(pc.utf8_length(texts), _LONGEST))
    candidates = texts
    if len(texts) > MAX_CANDIDATES:  # one slip leaves a half of the text as it is
        half = len(text) // 2
        sharing = pc.or_(pc.starts_with(texts, text[:half]), pc.ends_with(texts, text[half:]))
        candidates = texts.filter(sharing)[:MAX_CANDIDATES]
    close = difflib.get_close_matches(text, candidates.to_pylist(), _SUGGESTIONS, cutoff=0.7)
    holding: pa.Array = texts.filter(pc.match_substring(texts, text))
    return close or holding[:_SUGGESTIONS].to_pylist()
