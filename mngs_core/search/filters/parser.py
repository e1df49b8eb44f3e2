"""The language of `where`: text in, a tree of conditions out. See docs/reference/filters.md."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import NoReturn

from mngs_core.errors import UsageError
from mngs_core.search.filters.numbers import UNIT_WORDS

MAX_LENGTH = 100_000
MAX_DEPTH = 32
MAX_CONDITIONS = 256

_TOKEN = re.compile(
    r"""\s*(?:(?P<sign>[=!<>]=|<>|[=<>(),\[\]])
    |(?P<quoted>"(?:[^"]|"")*"|'(?:[^']|'')*'|`[^`]*`|\u201c[^\u201d]*\u201d|\u2018[^\u2019]*\u2019)
    |(?P<word>[^\s=!<>(),\[\]"'`\u201c\u2018&|~]+)
    |(?P<stray>\S))""",
    re.VERBOSE,
)
_UNIT = rf"(?:\s*(?:{'|'.join(sorted(UNIT_WORDS))}))?(?=[\s,)\]]|\Z)"
_UNGROUPED = re.compile(rf"[-+]?[0-9.]++{_UNIT}", re.IGNORECASE)
_GROUPED = re.compile(rf"[-+]?[0-9.]++(?:,[0-9.]++|\s[0-9]{{3}})*+{_UNIT}", re.IGNORECASE)
_ORDERINGS = ("<", "<=", ">", ">=")
_CLOSING = {"(": ")", "[": "]"}


@dataclass(frozen=True)
class Value:
    text: str
    quoted: bool


@dataclass(frozen=True)
class Condition:
    field: str
    operator: str
    """``in``, ``contains``, ``glob`` or an ordering; ``=`` is ``in`` with one value."""
    values: tuple[Value, ...]


@dataclass(frozen=True)
class BoolOp:
    operator: str
    """``and``, ``or``, or ``not`` with one term."""
    terms: tuple[Expression, ...]


type Expression = Condition | BoolOp


def parse(text: str) -> Expression:
    if len(text) > MAX_LENGTH:
        raise UsageError(f"where: a filter has at most {MAX_LENGTH:,} characters")
    # A name's undecodable bytes stand for the same mark here as in the fields.
    return _Parser(text.encode(errors="surrogatepass").decode(errors="replace").strip()).whole()


def quoted(text: str) -> str:
    """Return a text as a filter's value."""
    return '"{}"'.format(text.replace('"', '""'))


class _Parser:
    def __init__(self, text: str) -> None:
        found = list(_TOKEN.finditer(text))
        self._text, self._spans = text, [m.span(m.lastindex or 0) for m in found]
        self._tokens = [(m.lastgroup or "", m[m.lastindex or 0]) for m in found]
        self._tokens.append(("end", ""))
        self._at = self._conditions = 0

    def whole(self) -> Expression:
        expression = self._either(0)
        if self._tokens[self._at][0] != "end":
            self._fail("`and` or `or` (put words that belong together in quotes)")
        return expression

    def _either(self, depth: int) -> Expression:
        return self._series("or", lambda: self._series("and", lambda: self._term(depth)))

    def _series(self, operator: str, read: Callable[[], Expression]) -> Expression:
        terms = [read()]
        while self._take(operator):
            terms.append(read())
        return BoolOp(operator, tuple(terms)) if len(terms) > 1 else terms[0]

    def _term(self, depth: int) -> Expression:
        if depth > MAX_DEPTH:
            raise UsageError(f"where: a filter nests at most {MAX_DEPTH} deep")
        if self._take("not"):
            return BoolOp("not", (self._term(depth + 1),))
        if self._take("("):
            inner = self._either(depth + 1)
            self._expect(")")
            return inner
        return self._condition()

    def _condition(self) -> Expression:
        self._conditions += 1
        if self._conditions > MAX_CONDITIONS:
            raise UsageError(
                f"where: a filter has at most {MAX_CONDITIONS} conditions; list values with `in`"
            )
        field = self._value("a field, as in folder = beach").text
        negated = bool(self._take("not"))
        operator = self._take("=", "==", "!=", "<>", *_ORDERINGS, "in", "contains", "glob")
        if not operator:
            self._fail(f"one of = != < <= > >= in contains glob after {field[:40]!r}")
        values = self._list() if operator == "in" else (self._quantity(_GROUPED),)
        negated ^= operator in ("!=", "<>")
        condition = Condition(
            field, "in" if operator in ("=", "==", "!=", "<>") else operator, values
        )
        return BoolOp("not", (condition,)) if negated else condition

    def _list(self) -> tuple[Value, ...]:
        opening = self._take(*_CLOSING) or self._fail("a list, as in (cat, dog)")
        values = [self._quantity(_UNGROUPED)]
        while self._take(",") and self._tokens[self._at] != ("sign", _CLOSING[opening]):
            values.append(self._quantity(_UNGROUPED))
        self._expect(_CLOSING[opening])
        return tuple(values)

    def _quantity(self, form: re.Pattern[str]) -> Value:
        """Read a value, which may be a number that spans several tokens: 1,000 or 2 MB."""
        start = self._spans[self._at][0] if self._at < len(self._spans) else len(self._text)
        if not (number := form.match(self._text, start)):
            return self._value("a value")
        while self._at < len(self._spans) and self._spans[self._at][0] < number.end():
            self._at += 1
        return Value(number[0], quoted=False)

    def _value(self, wanted: str) -> Value:
        kind, text = self._tokens[self._at]
        if kind not in ("word", "quoted"):
            self._fail(wanted)
        self._at += 1
        if kind == "word":
            return Value(text, quoted=False)
        return Value(text[1:-1].replace(2 * text[0], text[0]), quoted=True)

    def _take(self, *words: str) -> str | None:
        word = self._tokens[self._at][1].lower()
        if word not in words:
            return None
        self._at += 1
        return word

    def _expect(self, sign: str) -> None:
        if not self._take(sign):
            self._fail(f"`{sign}`")

    def _fail(self, wanted: str) -> NoReturn:
        kind, text = self._tokens[self._at]
        if kind == "stray" and text in "\"'`\u201c\u2018":
            raise UsageError(f"where: the quote {text} is never closed")
        found = "the end" if kind == "end" else repr(text[:40])
        raise UsageError(f"where: expected {wanted}, but found {found}")
