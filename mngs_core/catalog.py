"""The data catalogue: named data sets with their sources, index, settings and schedule."""

import difflib
import os
import re
import zoneinfo
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, Self

import yaml
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from mngs_core import s3
from mngs_core.errors import UsageError
from mngs_core.settings import Settings, explain

DEFAULT_NAME = "data_catalog.yaml"
MAX_BYTES = 1 << 20
MAX_VALUES = 200_000
"""Counted with every alias expanded."""
MAX_DEPTH = 20

_NAME = re.compile(r"\w[\w.-]{0,99}")
_SCHEME = re.compile(r"([a-z][a-z0-9+.-]*)://([^/]*)", re.IGNORECASE)
_SPAN = re.compile(r"(\d+(?:\.\d+)?)\s*([a-z]*)[\s,]*")
_UNITS = {
    word: seconds
    for words, seconds in (
        ("s sec secs second seconds", 1),
        ("m min mins minute minutes", 60),
        ("h hr hrs hour hours", 3600),
        ("d day days", 86_400),
        ("w week weeks", 604_800),
    )
    for word in words.split()
}
_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
}
_LONGEST_INTERVAL = timedelta(days=366)


def _locate(location: str, info: ValidationInfo) -> str:
    """Resolve a path against the catalogue's folder; leave an S3 address as it is."""
    if address := _SCHEME.match(location):
        if "@" in address[2] or "X-Amz-" in location:
            raise ValueError("an address takes no credentials: set the AWS_* variables")
        if address[1].lower() != "s3":
            raise ValueError(f"{address[1]}:// is not supported: give a path or an s3:// address")
        location = s3.SCHEME + location[len(s3.SCHEME) :]
        s3.split(location)
        return location
    folder = (info.context or {}).get("folder", "")
    return os.path.abspath(os.path.join(folder, os.path.expanduser(location)))


def _as_list(value: Any) -> Any:
    if isinstance(value, dict):
        raise ValueError("give one value or a list")
    return [value] if isinstance(value, str) else value


_Text = Annotated[str, Field(min_length=1)]
_Texts = Annotated[tuple[_Text, ...], BeforeValidator(_as_list)]
_Location = Annotated[_Text, AfterValidator(_locate)]
_Count = Annotated[int, Field(ge=1)]
_Share = Annotated[float, Field(ge=0, le=1)]


class _Section(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, str_strip_whitespace=True
    )

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, value: Any) -> Any:
        return value if isinstance(value, cls) else _known_keys(value, cls.model_fields)


class Schedule(_Section):
    """When `mngs schedule` updates an index."""

    cron: str | None = None
    interval: timedelta | None = None
    timezone: str | None = None

    @field_validator("cron")
    @classmethod
    def _check_cron(cls, cron: str | None) -> str | None:
        """Check the form. Prefect, which runs the line, reads it when it is scheduled."""
        if cron is None:
            return None
        cron = _NICKNAMES.get(cron.lower(), cron)
        fields = cron.split()
        if len(fields) != 5:
            raise ValueError(f"give five fields, as in '0 3 * * *', not {cron!r}")
        return " ".join(fields)

    @field_validator("interval", mode="before")
    @classmethod
    def _parse_interval(cls, value: Any) -> timedelta | None:
        if value is None or isinstance(value, timedelta):
            return value
        text = str(value).strip().lower()
        spans = _SPAN.findall(text)
        if len(spans) == 1 and not spans[0][1]:
            spans = [(spans[0][0], "s")]
        if _SPAN.sub("", text) or any(unit not in _UNITS for _, unit in spans):
            raise ValueError(f"give seconds, or a span such as 15m, 6h or 1d, not {value!r}")
        seconds = sum(float(number) * _UNITS[unit] for number, unit in spans)
        if not 1 <= seconds <= _LONGEST_INTERVAL.total_seconds():
            raise ValueError(f"give from 1 second to {_LONGEST_INTERVAL.days} days, not {value!r}")
        return timedelta(seconds=seconds)

    @field_validator("timezone")
    @classmethod
    def _check_timezone(cls, name: str | None) -> str | None:
        try:
            return None if name is None else zoneinfo.ZoneInfo(name).key
        except KeyError, ValueError, OSError:
            hint = _suggest(str(name), zoneinfo.available_timezones())
            raise ValueError(f"unknown time zone {name!r}{hint}") from None

    @model_validator(mode="after")
    def _check_one(self) -> Self:
        if (self.cron is None) == (self.interval is None):
            raise ValueError("give exactly one of cron and interval")
        return self


class Gate(_Section):
    """What a new version must reach to be published."""

    max_failed_share: _Share | None = None
    min_recall: _Share | None = None
    min_precision: _Share | None = None


class Dataset(_Section):
    """One entry. Local locations are absolute."""

    description: str = ""
    credit: str = ""
    sources: Annotated[tuple[_Location, ...], BeforeValidator(_as_list)]
    exclude: _Texts = ()
    limit: _Count | None = None
    index: _Location
    labels: _Text | None = None
    """The word "folder", or a metadata column."""
    classes: _Texts = ()
    """The labels that experiments use; empty for all."""
    settings: dict[str, Any] = {}
    """Only the keys that the catalogue gives: an index remembers the others."""
    schedule: Schedule | None = None
    gate: Gate | None = None
    keep_versions: _Count | None = None
    webhook: str | None = None
    """The address to call when a scheduled run fails or crashes, or ``$NAME`` for a variable."""

    @field_validator("webhook")
    @classmethod
    def _check_webhook(cls, webhook: str) -> str:
        if not re.fullmatch(r"https?://[^\s/]\S*|\$\w+|\$\{\w+\}", webhook):
            raise ValueError("give an http(s):// address, or a variable that holds one, as $NAME")
        return webhook

    @field_validator("sources")
    @classmethod
    def _check_sources(cls, sources: tuple[str, ...]) -> tuple[str, ...]:
        if not sources:
            raise ValueError("give at least one")
        return tuple(dict.fromkeys(sources))

    @field_validator("settings", mode="before")
    @classmethod
    def _check_settings(cls, value: Any, info: ValidationInfo) -> dict[str, Any]:
        given = _known_keys(value, Settings.model_fields, keep_null=True)
        return Settings.model_validate(given, context=info.context).model_dump(exclude_unset=True)

    @model_validator(mode="after")
    def _check_labels(self) -> Self:
        if self.labels is None and self.gate and self.gate.min_precision is not None:
            raise _problem(("gate", "min_precision"), "needs the data set's labels")
        if self.labels is None and self.classes:
            raise _problem(("classes",), "needs the data set's labels")
        return self


class _File(_Section):
    datasets: dict[str, Dataset] = {}

    @field_validator("datasets", mode="before")
    @classmethod
    def _name_indexes(cls, datasets: Any) -> dict[str, Any]:
        named = {}
        for name, entry in _mapping(datasets).items():
            if not _NAME.fullmatch(name):
                raise _problem((name,), "a name is up to 100 letters, digits, '_', '-' and '.'")
            if isinstance(entry, dict) and entry.get("index") is None:
                entry = {**entry, "index": f"indexes/{name}"}
            named[name] = entry
        return named

    @model_validator(mode="after")
    def _check_indexes(self) -> Self:
        owners: dict[str, str] = {}
        for name, dataset in self.datasets.items():
            index = dataset.index
            place = index.rstrip("/") if s3.is_s3(index) else os.path.realpath(index)
            if (owner := owners.setdefault(place, name)) != name:
                raise _problem(("datasets", name, "index"), f"is also the index of {owner!r}")
        return self


@dataclass(frozen=True)
class Catalog:
    """A validated catalogue."""

    path: Path
    datasets: dict[str, Dataset]

    def dataset(self, name: str) -> Dataset:
        """Return the entry of this name; an unknown name raises `UsageError`."""
        if name not in self.datasets:
            raise UsageError(f"{self.path} has no data set {name!r}{_suggest(name, self.datasets)}")
        return self.datasets[name]


def find_catalog(explicit: Path | None = None) -> Path | None:
    """Return the path given, else $MNGS_CATALOG, else the current folder's catalogue if any."""
    if named := explicit or os.environ.get("MNGS_CATALOG"):
        return Path(os.path.expanduser(named))
    return Path(DEFAULT_NAME) if os.path.lexists(DEFAULT_NAME) else None


def load_catalog(path: str | os.PathLike[str]) -> Catalog:
    """Read and validate a catalogue. An error raises `UsageError` with the file and the key."""
    file = Path(os.path.abspath(path))
    try:
        content = _read(file)
        return Catalog(
            file, _File.model_validate(content, context={"folder": file.parent}).datasets
        )
    except OSError as error:
        problem = f"cannot read the catalogue: {error.strerror}"
    except yaml.MarkedYAMLError as error:
        problem = _syntax_problem(error)
    except yaml.YAMLError:
        problem = "not text in UTF-8 or UTF-16"
    except ValidationError as error:
        problem = explain(error)
    except ValueError as error:
        problem = str(error)
    raise UsageError(f"{path}: {' '.join(problem.split())}")


def _syntax_problem(error: yaml.MarkedYAMLError) -> str:
    """Describe a syntax error by its line, with the remedy for slips that are hard to see."""
    mark = error.problem_mark
    if mark is None:
        return str(error)
    nearby = "".join((mark.buffer or "").splitlines()[max(0, mark.line - 1) : mark.line + 1])
    hint = ""
    if "alias" in f"{error.context} {error.problem}":
        hint = "; put a value that starts with * in quotes"
    elif "\t" in nearby or "\N{NO-BREAK SPACE}" in nearby:
        hint = "; use plain spaces, not tabs or no-break spaces"
    return f"line {mark.line + 1}: {error.problem}{hint}"


def _read(file: Path) -> Any:
    with file.open("rb") as stream:
        data = stream.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise ValueError(f"larger than the limit of {MAX_BYTES >> 20} MiB")
    try:
        root = yaml.compose(data, yaml.SafeLoader)
    except RecursionError:
        raise ValueError(f"nested deeper than the limit of {MAX_DEPTH}") from None
    return {} if root is None else _plain(root, (), iter(range(MAX_VALUES, 0, -1)))


def _plain(node: yaml.Node, keys: tuple[str, ...], budget: Iterator[int]) -> Any:
    """Convert YAML to lists, dictionaries and text. The models give values their types.

    YAML's own guesses would turn the folder `007` into 7, the class `no` into False and the
    interval `1:30` into 90, and would let the later of two equal keys win.
    """
    if not next(budget, 0):
        raise ValueError(f"more than the limit of {MAX_VALUES:,} values, counting aliases")
    if len(keys) > MAX_DEPTH:
        raise ValueError(f"nested deeper than the limit of {MAX_DEPTH}")
    if isinstance(node, yaml.ScalarNode):
        return None if node.tag.endswith(":null") else node.value
    if isinstance(node, yaml.SequenceNode):
        return [_plain(item, (*keys, str(at)), budget) for at, item in enumerate(node.value)]
    own: dict[str, Any] = {}
    for key, value in node.value:
        line = key.start_mark.line + 1
        if not isinstance(key, yaml.ScalarNode):
            raise ValueError(f"line {line}: a key must be a word")
        if key.value in own:
            raise ValueError(f"{'.'.join((*keys, key.value))}: given twice (line {line})")
        own[key.value] = _plain(value, (*keys, key.value), budget)
    merged = own.pop("<<", [])
    for base in merged if isinstance(merged, list) else [merged]:
        if not isinstance(base, dict):
            raise ValueError(f"{'.'.join((*keys, '<<'))}: only keys and values can be merged")
        own = base | own
    return own


def _mapping(value: Any) -> Mapping[str, Any]:
    if not isinstance(value, Mapping):
        raise ValueError("give keys and values, one 'key: value' a line")
    return value


def _known_keys(value: Any, known: Mapping[str, Any], *, keep_null: bool = False) -> dict[str, Any]:
    """Refuse an unknown key before anything else, since it often explains a missing one."""
    for key in _mapping(value):
        if key not in known:
            hint = _suggest(key, known) or f"; choose from {', '.join(known)}"
            raise _problem((key,), f"unknown key{hint}")
    return {key: item for key, item in value.items() if keep_null or item is not None}


def _suggest(word: str, known: Iterable[str]) -> str:
    by_lower = {name.lower(): name for name in known}
    close = difflib.get_close_matches(word.lower(), by_lower, n=1, cutoff=0.7)
    return f"; did you mean {by_lower[close[0]]!r}?" if close else ""


def _problem(keys: tuple[str, ...], message: str) -> ValidationError:
    """Return an error at a key below the one being validated."""
    return ValidationError.from_exception_data(
        "catalogue",
        [{"type": "value_error", "loc": keys, "input": None, "ctx": {"error": message}}],
    )
