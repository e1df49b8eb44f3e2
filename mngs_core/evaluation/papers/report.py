"""An experiment's results, and their Markdown and JSON."""

import statistics
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Cell:
    """One measure: a value for each seed, and the published one if there is any."""

    values: tuple[float, ...]
    published: float | None = None

    @classmethod
    def of(cls, values: Iterable[float], published: float | None = None) -> Cell:
        return cls(tuple(map(float, values)), published)

    @property
    def mean(self) -> float:
        return statistics.fmean(self.values)

    @property
    def spread(self) -> float:
        """The standard deviation over seeds; 0 for a single one."""
        return statistics.stdev(self.values) if len(self.values) > 1 else 0.0


@dataclass(frozen=True)
class Table:
    title: str
    heading: str
    """What the rows are."""
    rows: Mapping[str, Mapping[str, Cell]]
    """By row, then by column."""
    digits: int = 3

    def markdown(self) -> str:
        columns = list(dict.fromkeys(column for row in self.rows.values() for column in row))
        lines = [[self.heading, *columns], ["---", *["---:"] * len(columns)]]
        for label, row in self.rows.items():
            lines.append([label, *(self._text(row[c]) if c in row else "" for c in columns)])
        return f"{self.title}\n\n" + "\n".join(f"| {' | '.join(line)} |" for line in lines)

    def _text(self, cell: Cell) -> str:
        published = "" if cell.published is None else f" ({cell.published:.{self.digits}f})"
        return f"{cell.mean:.{self.digits}f} ± {cell.spread:.{self.digits}f}{published}"


@dataclass(frozen=True)
class Findings:
    """What an experiment hands back."""

    tables: list[Table] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    picture: bytes | None = None
    """A PNG."""


@dataclass(frozen=True)
class PaperReport:
    """A finished experiment."""

    name: str
    title: str
    seeds: int
    cpu_seconds: float
    tables: tuple[Table, ...]
    notes: tuple[str, ...]
    picture: str | None
    """The name of a PNG beside the Markdown."""

    def markdown(self) -> str:
        parts = [f"## {self.title}", *(table.markdown() for table in self.tables)]
        if self.tables:
            parts.append(
                f"Mean ± standard deviation over {self.seeds} seed{'s' * (self.seeds > 1)}; "
                "published values in brackets."
            )
        if self.picture:
            parts.append(f"![{self.title}]({self.picture})")
        if self.notes:
            parts.append("\n".join(f"- {note}" for note in self.notes))
        return "\n\n".join(parts) + "\n"

    def to_json(self) -> dict[str, Any]:
        """Return plain values, with every seed's."""
        tables = [
            {
                "title": table.title,
                "cells": [
                    {"row": label, "column": column, "mean": c.mean, "spread": c.spread, **vars(c)}
                    for label, row in table.rows.items()
                    for column, c in row.items()
                ],
            }
            for table in self.tables
        ]
        return {**vars(self), "tables": tables}
