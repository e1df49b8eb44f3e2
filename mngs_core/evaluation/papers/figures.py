"""The experiments' figures, as PNG bytes. Bands and whiskers are one standard deviation."""

import io
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mngs_core.evaluation.papers.report import Cell, Table

_MARKERS = "osv^DP*Xph"
_SHEET_COLUMNS = 8


def sweep(tables: Sequence[Table]) -> bytes:
    """Plot measured and published precision against each table's setting."""
    figure, axes = _panels(1, len(tables))
    for ax, table in zip(axes[0], tables, strict=True):
        cells = {label: row["precision"] for label, row in table.rows.items()}
        _band(ax, cells, "measured", "o")
        printed = [cell.published for cell in cells.values()]
        ax.plot([float(label) for label in cells], printed, "kx--", label="published")
        ax.set(title=table.title, xlabel=table.heading, ylabel="precision")
    return _png(figure, legend=axes[0, 0])


def curves(grid: Sequence[Sequence[Table]], x_label: str, y_labels: Sequence[str]) -> bytes:
    """Plot a panel for each table, and a line for each of its rows. Columns are numbers."""
    figure, axes = _panels(len(grid), len(grid[0]))
    for panels, tables, y_label in zip(axes, grid, y_labels, strict=True):
        for ax, table in zip(panels, tables, strict=True):
            for marker, (label, row) in zip(_MARKERS, table.rows.items(), strict=False):
                _band(ax, row, label, marker)
            ax.set(title=table.title.partition(",")[0], xlabel=x_label, ylabel=y_label)
    return _png(figure, legend=axes[0, 0])


def bars(tables: Sequence[Table]) -> bytes:
    """Plot a panel for each column, a group for each table, and a bar for each row."""
    methods = list(tables[0].rows)
    columns = list(tables[0].rows[methods[0]])
    figure, axes = _panels(1, len(columns))
    width, groups = 0.8 / len(methods), np.arange(len(tables))
    for ax, column in zip(axes[0], columns, strict=True):
        for number, method in enumerate(methods):
            means, spreads = _moments(table.rows[method][column] for table in tables)
            places = groups + (number + 0.5) * width - 0.4
            ax.bar(places, means, width, yerr=spreads, label=method)
        ax.set(xticks=groups, xticklabels=[table.title for table in tables], ylabel=column)
    return _png(figure, legend=axes[0, 0])


def sheets(stacks: Mapping[str, Mapping[str, np.ndarray]]) -> bytes:
    """Draw, for each title, a labelled row of the first images of each (n, h, w) stack."""
    figure, axes = _panels(1, len(stacks), height=2.3)
    for ax, (title, rows) in zip(axes[0], stacks.items(), strict=True):
        tiles = np.stack([stack[:_SHEET_COLUMNS] for stack in rows.values()])
        tiles = tiles / np.maximum(tiles.max((2, 3), keepdims=True), 1e-30)
        tiles = np.pad(tiles, ((0, 0), (0, 0), (1, 1), (1, 1)), constant_values=1)
        ax.imshow(np.block([list(row) for row in tiles]), cmap="gray", vmin=0, vmax=1)
        middles = (np.arange(len(rows)) + 0.5) * tiles.shape[2]
        ax.set(title=title, xticks=[], yticks=middles, yticklabels=list(rows), frame_on=False)
    return _png(figure)


def _panels(rows: int, columns: int, height: float = 3.2) -> tuple[Figure, np.ndarray]:
    figure = Figure((max(3.8 * columns, 9), height * rows + 0.5), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False)


def _moments(cells: Iterable[Cell]) -> np.ndarray:
    return np.array([(cell.mean, cell.spread) for cell in cells]).T


def _band(ax: Axes, cells: Mapping[str, Cell], label: str, marker: str) -> None:
    x, (means, spreads) = [float(key) for key in cells], _moments(cells.values())
    (line,) = ax.plot(x, means, marker=marker, markersize=4, linewidth=1.2, label=label)
    ax.fill_between(x, means - spreads, means + spreads, color=line.get_color(), alpha=0.12, lw=0)


def _png(figure: Figure, legend: Axes | None = None) -> bytes:
    if legend:
        handles, labels = legend.get_legend_handles_labels()
        columns = 3 if max(map(len, labels)) > 24 else 4
        figure.legend(handles, labels, loc="outside lower center", ncols=columns, frameon=False)
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=100)
    return buffer.getvalue()
