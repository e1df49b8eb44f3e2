"""Which files a `where` expression selects."""

import functools
import itertools
import math
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mngs_core.errors import UsageError
from mngs_core.search.filters.fields import (
    METADATA_PREFIX,
    NUMERIC,
    NUMERIC_PROPERTIES,
    Field,
    Fields,
    fold,
)
from mngs_core.search.filters.numbers import parse_number
from mngs_core.search.filters.parser import Condition, Expression, Value, parse
from mngs_core.search.issues import ISSUE, ISSUES, issue_named

MAX_PATTERN = 1000

_ORDERINGS = {"<": "less", "<=": "less_equal", ">": "greater", ">=": "greater_equal"}
_DATE = re.compile(r"[0-9]{4}(-[0-9]{2}(-[0-9]{2}([t ][0-9]{2}(:[0-9]{2}){0,2})?)?)?")
_DAY = "^[0-9]{4}-[0-9]{2}-[0-9]{2}"


def matching_files(fields: Fields, where: str) -> np.ndarray:
    """Return whether each indexed file passes the filter."""
    return _evaluate(fields, parse(where))


def _evaluate(fields: Fields, expression: Expression) -> np.ndarray:
    if isinstance(expression, Condition):
        return evaluate_condition(fields, expression)
    terms = (_evaluate(fields, term) for term in expression.terms)
    if expression.operator == "not":
        return ~next(terms)
    return functools.reduce(
        np.logical_and if expression.operator == "and" else np.logical_or, terms
    )


def evaluate_condition(fields: Fields, condition: Condition) -> np.ndarray:
    name, operator, values = fields.resolve(condition.field), condition.operator, condition.values
    if name in NUMERIC:
        _refuse_split_number(values)
    if name == ISSUE:
        return _test_issues(fields, operator, values)
    if name not in ("path", "folder"):
        return _compare(fields.field(name), name, operator, values)
    forms: dict[bool, list[Value]] = {}
    for value in values:
        if operator == "contains":
            forms[False] = [value]
        else:
            text = value.text.removeprefix("./").rstrip("/") or "."
            forms.setdefault(text.startswith(("/", "s3://")), []).append(Value(text, quoted=True))
    found = (
        _compare(fields.field(name, whole), name, operator, (*some,))
        for whole, some in forms.items()
    )
    return functools.reduce(np.logical_or, found)


def _refuse_split_number(values: tuple[Value, ...]) -> None:
    """In a list every comma separates, so (1,024) would be 1 and 24."""
    for first, second in itertools.pairwise(value.text for value in values):
        if re.fullmatch(r"[1-9][0-9]{0,2},0[0-9]{2}\D*", f"{first},{second}"):
            raise UsageError(
                f"where: {first},{second} is ambiguous in a list; write {first}{second}"
            )


def _test_issues(fields: Fields, operator: str, values: tuple[Value, ...]) -> np.ndarray:
    """Compare with the issues' names first, so that only those that match are looked for."""
    if operator == "in":
        values = tuple(
            value if fold(value.text) == "null" else Value(issue_named(value.text), quoted=True)
            for value in values
        )
    *matches, wants_none = _compare(fields.field(ISSUE), ISSUE, operator, values)
    if not (any(matches) or wants_none):
        raise UsageError(f"where: no issue matches; there are {', '.join(ISSUES)}")
    find = fields.issue_finder()
    found = [find(issue) for issue, wanted in zip(ISSUES, matches, strict=True) if wanted]
    if wants_none:
        found.append(~np.logical_or.reduce([find(issue) for issue in ISSUES]))
    return np.logical_or.reduce(found)


def _compare(field: Field, name: str, operator: str, values: tuple[Value, ...]) -> np.ndarray:
    if operator == "in":
        given = [value for value in values if value.quoted or fold(value.text) != "null"]
        files = field.files_with(_equal(field, name, given))
        if len(given) < len(values):
            files |= ~field.files_with(np.ones(len(field.owners), bool))
        return files
    if operator in _ORDERINGS:
        return field.files_with(_order(field, name, _ORDERINGS[operator], values[0]))
    text = fold(values[0].text)
    if len(text) > MAX_PATTERN:
        raise UsageError(f"where: a pattern has at most {MAX_PATTERN:,} characters")
    if operator == "contains":
        return field.files_with(np.asarray(pc.match_substring(field.texts, text)))
    # Arrow matches with RE2, whose time is linear whatever the pattern.
    pattern = re.sub(r"([%_\\])", r"\\\1", text).replace("*", "%").replace("?", "_")
    return field.files_with(np.asarray(pc.match_like(field.texts, pattern)))


def _equal(field: Field, name: str, values: list[Value]) -> np.ndarray:
    texts = pa.array([fold(value.text) for value in values], pa.large_string())
    matching = np.array(pc.is_in(field.texts, texts))
    numbers = np.array([_number(name, value) for value in values])
    # Past 2^53 a float no longer tells two whole numbers apart; their texts do.
    matching |= np.isin(field.numbers, numbers[np.abs(numbers) < 2**53])
    periods: dict[int, list[str]] = {}
    for period in filter(None, (_period(name, value) for value in values)):
        periods.setdefault(len(period), []).append(period)
    if periods and (dated := _dated(field)).any():
        for length, some in periods.items():
            wanted = pa.array(some, pa.large_string())
            matching |= dated & np.asarray(pc.is_in(_cut(field, length), wanted))
    return matching


def _order(field: Field, name: str, comparison: str, value: Value) -> np.ndarray:
    number, period = _number(name, value), _period(name, value)
    matching, numeric = getattr(np, comparison)(field.numbers, number), ~np.isnan(field.numbers)
    if period:
        matching |= _dated(field) & np.asarray(
            getattr(pc, comparison)(_cut(field, len(period)), period)
        )
    if not math.isnan(number):
        written = ~numeric & np.asarray(pc.match_substring_regex(field.texts, r"^-?\d+(\.\d+)?$"))
        numbers = np.asarray(field.texts.filter(written).cast(pa.float64()))
        matching[written] = getattr(np, comparison)(numbers, number)
    elif len(numeric) and numeric.all():
        raise _not_a(name, "numbers", value)
    elif not period:
        if len(numeric) and _dated(field).all():
            raise _not_a(name, "dates, such as 2024-05-31", value)
        matching = ~numeric & np.asarray(getattr(pc, comparison)(field.texts, fold(value.text)))
    return matching


def _number(name: str, value: Value) -> float:
    is_numeric = name in (*NUMERIC, *NUMERIC_PROPERTIES)
    number = parse_number(name, fold(value.text), is_quantity=is_numeric or not value.quoted)
    if is_numeric and math.isnan(number):
        raise _not_a(name, "numbers", value)
    return number


def _period(name: str, value: Value) -> str | None:
    """Return the prefix of the ISO dates in a year, a month, a day or a shorter span."""
    if _DATE.fullmatch(text := fold(value.text)):
        return text.replace(" ", "t")
    if name == "captured":
        raise _not_a(name, "dates, such as 2024-05-31", value)
    return None


def _dated(field: Field) -> np.ndarray:
    return np.asarray(pc.match_substring_regex(field.texts, _DAY))


def _cut(field: Field, length: int) -> pa.Array:
    return pc.replace_substring(pc.utf8_slice_codeunits(field.texts, 0, length), " ", "t")


def _not_a(name: str, kind: str, value: Value) -> UsageError:
    problem = f"where: {name.removeprefix(METADATA_PREFIX)} holds {kind}, not {value.text[:40]!r}"
    if not name.startswith(METADATA_PREFIX):
        problem += f" (for metadata of that name, write {METADATA_PREFIX}{name})"
    return UsageError(problem)
