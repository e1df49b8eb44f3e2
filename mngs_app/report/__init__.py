"""One HTML file about a collection: no scripts, nothing to fetch, and of bounded size."""

from base64 import b64encode
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from importlib import resources
from pathlib import PurePosixPath

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mngs_app.output import format_bytes
from mngs_app.report.markup import Markup, tag
from mngs_core import __version__
from mngs_core.curation.audit import Findings
from mngs_core.curation.duplicates import Group
from mngs_core.curation.outliers import find_outliers
from mngs_core.index import Index
from mngs_core.search.issues import ISSUES, LABEL_CONFLICT, OUTLIER, QUALITY, WRONG_LABEL
from mngs_core.store.history import left_out

CLUSTERS, GROUPS, IN_A_ROW, LISTED, FAILURES, BARS = 30, 30, 8, 24, 50, 8
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_SIDES = (64, 256, 1024, 2048, 4096)


def render(index: Index, findings: Findings) -> str:
    """Return the page. It has sections on copies and on labels where the audit looked at them."""
    groups = findings.groups if findings.edited_copies else None
    report, manifest = _Report(index), index.manifest
    sections = {
        "Contents": report.contents(),
        "Audit": report.audit(findings),
        "Clusters": report.clusters(),
        "Duplicates": None if groups is None else report.duplicates(groups),
        "Outliers": report.outliers(findings),
        "Doubtful labels": report.labels(findings) if len(findings.classes) > 1 else None,
        "Failed files": report.failures() if manifest.counts.failed else None,
    }
    shown = {name: (name.split()[0].lower(), parts) for name, parts in sections.items() if parts}
    title = ", ".join(PurePosixPath(source.location).name for source in manifest.sources[:3])
    made = f"Version {index.version}, indexed on {manifest.created:%Y-%m-%d}"
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", f"{title}: image report"),
        tag("style", Markup(resources.files(__name__).joinpath("style.css").read_text("utf-8"))),
    )
    body = tag(
        "body",
        tag("h1", title),
        tag("p.faint", f"{made} · views: {', '.join(index.views)} · mngs {__version__}"),
        tag("nav", (tag("a", name, href=f"#{id}") for name, (id, _) in shown.items())),
        tag("div.row.even", report.figures(groups)),
        (tag("section", tag("h2", name), parts, id=id) for name, (id, parts) in shown.items()),
    )
    return f"<!doctype html>{tag('html', head, body, lang='en')}\n"


class _Report:
    def __init__(self, index: Index) -> None:
        self._index = index
        roots = (source.root.rstrip("/") + "/" for source in index.manifest.sources)
        self._roots = sorted(roots, key=len)

    def figures(self, groups: Sequence[Group] | None) -> Iterator[Markup]:
        index, counts = self._index, self._index.manifest.counts
        figures = {
            "images": f"{counts.images:,}",
            "in all": format_bytes(pc.sum(index.column("size")).as_py()),
            "clusters": f"{len(np.unique(index.cluster_labels())):,}",
            "copies": None if groups is None else f"{sum(len(one.copies) for one in groups):,}",
            "files failed": f"{counts.failed:,}",
            "files skipped": f"{counts.skipped:,}",
        }
        for name, value in figures.items():
            if value:
                yield tag("div.card", tag("p.figure", value), tag("p.faint", name))

    def contents(self) -> Iterator[Markup]:
        column = self._index.column
        labels, names = self._index.labels()
        folders = Counter(dict(zip(names, np.bincount(labels + 1)[1:].tolist(), strict=True)))
        longest = np.maximum(column("width").to_numpy(), column("height").to_numpy())
        counts = np.bincount(np.searchsorted(_SIDES, longest), minlength=len(_SIDES) + 1).tolist()
        bands = [*(f"up to {side:,} px" for side in _SIDES), "larger"]
        years = _counted(pc.utf8_slice_codeunits(column("captured").drop_null(), 0, 4))
        commonest_years, n_years = _largest(years)
        charts = {
            "Largest folders": _largest(folders),
            "Formats": _largest(_counted(column("format"))),
            "Longest side": ([pair for pair in zip(bands, counts, strict=True) if pair[1]], 0),
            "Year taken": (sorted(commonest_years), n_years),
        }
        cards = (_chart(name, bars, total) for name, (bars, total) in charts.items() if bars)
        yield tag("div.row.even.wide", cards)

    def audit(self, findings: Findings) -> Iterator[Markup]:
        yield tag("p.faint", " ".join(findings.summary()))
        counts = {issue: int(flags.sum()) for issue, flags in findings.issues.items()}
        charts = [_chart("Files with each issue", list(counts.items()))]
        if findings.classes:
            charts.append(_chart("Largest classes", *_largest(Counter(findings.classes))))
        yield tag("div.row.even.wide", charts)
        # The other issues have sections of their own.
        for issue in filter(counts.get, (*QUALITY, LABEL_CONFLICT)):
            text = f"{ISSUES[issue].capitalize()}.{_rest(counts[issue], IN_A_ROW, 'clearest')}"
            heading = tag("h3", issue, tag("span.faint", text))
            yield _card(self._examples(findings, issue, IN_A_ROW), heading)

    def clusters(self) -> Iterator[Markup]:
        clusters = sorted(self._index.clusters(IN_A_ROW), key=lambda cluster: -cluster.size)
        yield tag("p.faint", "The most typical images of each.", _rest(len(clusters), CLUSTERS))
        for cluster in clusters[:CLUSTERS]:
            share = f"{cluster.size:,} images, {cluster.size / len(self._index):.0%}"
            heading = tag(
                "h3",
                f"Cluster {cluster.cluster}" + f": {cluster.title}" * bool(cluster.named_by),
                tag("span.faint", share),
            )
            yield _card((self._figure(one.id, one.path) for one in cluster.examples), heading)

    def duplicates(self, groups: Sequence[Group]) -> Iterator[Markup]:
        kinds = Counter(copy.kind for group in groups for copy in group.copies)
        found = f"{kinds['identical']:,} identical, {kinds['variant']:,} re-encoded or edited."
        dropped = sum(copy.drop for group in groups for copy in group.copies)
        found += f" Of those, {dropped:,} could be dropped when they were compared."
        yield tag("p.faint", found if groups else "None were found.", _rest(len(groups), GROUPS))
        cards = []
        for group in groups[:GROUPS]:
            images = [self._figure(group.keep_id, group.keep, "keep", "figure.kept")]
            for copy in group.copies[: IN_A_ROW - 1]:
                caption = f"{'drop' if copy.drop else 'stay'}: {copy.kind} {copy.score:.2f}"
                images.append(self._figure(copy.id, copy.path, caption))
            cut = f"{len(images) - 1} of {len(group.copies):,} copies"
            cards.append(_card(images, tag("h3", cut) if len(group.copies) >= IN_A_ROW else ""))
        yield tag("div.row", cards)

    def outliers(self, findings: Findings) -> Iterator[Markup]:
        found = find_outliers(self._index, LISTED)
        text = f"The {len(found)} images that fit in least. The median image scores 0."
        yield tag("p.faint", text, _rest(len(findings.worst(OUTLIER)), LISTED, "strangest"))
        captions = (f"{one.score:.1f} {', '.join(one.reasons)}" for one in found)
        yield _card(
            map(self._figure, (o.id for o in found), (o.path for o in found), captions, strict=True)
        )

    def labels(self, findings: Findings) -> Iterator[Markup]:
        count, text = len(findings.worst(WRONG_LABEL)), "Each image's label, then the likelier one."
        yield tag(
            "p.faint", text if count else "None were found.", _rest(count, LISTED, "clearest")
        )
        if count:
            yield _card(self._examples(findings, WRONG_LABEL, LISTED))

    def failures(self) -> Iterator[Markup]:
        files = left_out(self._index.location, self._index.version)
        failed = [file for file in files if file.status == "failed"]
        rows = (
            tag("tr", tag("td", self._name(file.path)), tag("td", file.reason))
            for file in failed[:FAILURES]
        )
        yield tag("p.faint", "These are not in the index.", _rest(len(failed), FAILURES, "first"))
        yield tag("div.card", tag("table", tag("tr", tag("th", "File"), tag("th", "Why")), rows))

    def _examples(self, findings: Findings, issue: str, count: int) -> Iterator[Markup]:
        files = findings.worst(issue)[:count]
        for file, one in zip(files.tolist(), self._index.entries(files), strict=True):
            yield self._figure(one.id, one.path, findings.remark(issue, file)[:120])

    def _figure(self, id: str, path: str, remark: str = "", element: str = "figure") -> Markup:
        name, data = self._name(path), b64encode(self._index.thumbnail(id)).decode()
        caption = tag("figcaption", tag("b", remark), tag("p.faint", tag("bdi", name)))
        image = tag("img", src=f"data:image/jpeg;base64,{data}", alt=name)
        return tag(element, image, caption, title=name)

    def _name(self, path: str) -> str:
        """Return the path within its source, so that a shared report shows no local folders."""
        root = next((root for root in self._roots if path.startswith(root)), None)
        if root is None:
            return PurePosixPath(path).name
        return (f"{PurePosixPath(root).name}/" if self._roots[1:] else "") + path[len(root) :]


def _card(images: Iterable[Markup], heading: str = "") -> Markup:
    return tag("div.card", heading, tag("div.images", images))


def _chart(title: str, bars: Sequence[tuple[str, int]], total: int = 0) -> Markup:
    """`total` is the number of bars that there would be, were none left out."""
    most, cells = max(count for _, count in bars) or 1, []
    for name, count in bars:
        bar = tag("span.bar", style=f"width:{count / most:.0%}")
        cells += [tag("span.name", name, title=name), bar, tag("span.count", f"{count:,}")]
    cut = tag("span.faint", f"{len(bars)} of {total:,}") if total > len(bars) else ""
    return tag("div.card", tag("h3", title, cut), tag("div.bars", cells))


def _largest(counts: Counter[str]) -> tuple[list[tuple[str, int]], int]:
    return counts.most_common(BARS), len(counts)


def _counted(values: pa.ChunkedArray) -> Counter[str]:
    return Counter({row["values"]: row["counts"] for row in pc.value_counts(values).to_pylist()})


def _rest(count: int, shown: int, which: str = "largest") -> str:
    return f" Shown are the {which} {shown} of {count:,}." if count > shown else ""
