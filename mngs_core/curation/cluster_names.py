"""Names for clusters: a term that sets one apart, or else a model's guess.

A *term* is a label, the name of a folder, a keyword, or a word of a caption.
"""

import json
import os
import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mngs_core.search.collection import Collection
from mngs_core.search.labels import flattened
from mngs_core.search.marks import LABEL

MIN_SHARE = 0.6
"""The share of a cluster's files that must have the term."""
MIN_FILES = 3
"""Fewer files may have a term in common by chance."""
MIN_LEAD = 0.4
"""How far that share must exceed the term's share of all other files."""
MIN_RECALL = 0.25
"""The share of a term's files that the cluster, or one that it is part of, must hold."""
MIN_PROBABILITY = 0.75
"""The mean probability of a class over a cluster's typical images, for the small network's guess.
Below it, a third of the guesses are a related thing."""
MIN_TEXT_PROBABILITY = 0.6
"""The same for the text view, whose words are broader."""
MAX_GUESSES = 200
"""Only so many of the largest unnamed clusters get a guess, which takes up to 40 ms each."""

# The kinds of term, each with its head start where several fit about as well.
_KINDS = {"label": 0.15, "folder": 0.1, "keyword": 0.05, "caption": 0.0}
# The metadata columns that hold each kind.
_COLUMNS = {
    "label": {"label", "labels", "class", "class_name", "cls", "category", "species", "subject"},
    "keyword": {"keyword", "keywords", "tag", "tags"},
    "caption": {"caption", "captions", "text", "txt", "title", "description", "alt", "prompt"},
}
# Dates, cameras' folders, splits and archives say where a file is, not what it shows.
_NO_SUBJECT = re.compile(
    r"(19|20)\d\d([-_. ]?\d\d){0,2}|\d\d|\d{3}[a-z_]{5}|.*\.(zip|tar|tgz|gz|parquet)"
    r"|(dcim|camera( roll| uploads)?|im(age|g)s?|photos?|pictures?|pics|downloads?|desktop|data"
    r"|files|misc|new folder|backup|originals?|exports?|raw|jpe?g|unsorted|inbox|train(ing)?"
    r"|test(ing)?|val(id(ation)?)?|batch|part|shard|folder)[-_ (]*\d*\)?",
    re.IGNORECASE,
)
_STOP_WORDS = re.compile(
    r"the|and|with|for|from|are|was|were|has|have|its|his|her|their|this|that|there|some|two|three"
    r"|near|next|over|under|into|onto|out|top|front|close|while|very|view|shot|show(s|ing)|stock"
    r"|photo(graph)?s?|pictures?|images?|img|dsc|olympus|digital|camera"
)
_WORD = re.compile(r"[^\W\d_]{3,}")


class Name(NamedTuple):
    text: str
    kind: str | None
    matching: int | None


Term = tuple[str, str]
"""A kind and a text."""


@dataclass(frozen=True)
class TermCounts:
    """How many files of each component have each term: three arrays, one entry a pair."""

    terms: list[Term]
    component: np.ndarray
    term: np.ndarray
    count: np.ndarray
    sizes: np.ndarray
    """The files in each component."""

    def names(self, grouping: np.ndarray, coarser: Sequence[np.ndarray]) -> dict[int, Name]:
        """Name the clusters of a grouping (K,) that a term sets apart."""
        # A term that is spread over unrelated clusters, such as a person's folder, is no subject.
        subjects = np.zeros(len(self.terms), bool)
        for one in (*coarser, grouping):
            cluster, term, count, recall, share = self._common_terms(one)
            subjects[term[recall >= MIN_RECALL]] = True
        scores = 2 * share * recall / (share + recall)
        scores += [_KINDS[self.terms[number][0]] for number in term]
        # Each cluster keeps its last entry: the best score, and of equal ones the first term.
        names = {}
        for at in np.lexsort((-term, scores)):
            if subjects[term[at]]:
                kind, text = self.terms[term[at]]
                names[int(cluster[at])] = Name(text, kind, int(count[at]))
        return names

    def _common_terms(self, grouping: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return the pairs of a cluster and a term that is common in it and not elsewhere."""
        cluster, term, count = _sum_pairs(grouping[self.component], self.term, self.count)
        size = np.bincount(grouping, self.sizes)[cluster]
        total, others = np.bincount(self.term, self.count)[term], self.sizes.sum() - size
        share, elsewhere = count / size, (total - count) / np.maximum(others, 1)
        kept = (share >= MIN_SHARE) & (share - elsewhere >= MIN_LEAD)
        kept &= (count >= MIN_FILES) & (others > 0)
        return cluster[kept], term[kept], count[kept], (count / total)[kept], share[kept]


def count_terms(collection: Collection, components: np.ndarray, sizes: np.ndarray) -> TermCounts:
    """Count the terms of all files, given each file's component and each component's size."""
    numbers: dict[Term, int] = {}
    files, terms = [], []
    for value_of_file, terms_of_value in _sources(collection):
        lists = pa.array(
            [[numbers.setdefault(one, len(numbers)) for one in some] for some in terms_of_value],
            pa.list_(pa.int64()),
        ).take(value_of_file)
        files.append(pc.list_parent_indices(lists).to_numpy())
        terms.append(lists.flatten().to_numpy())
    # A file counts once for a term, though it may have it twice.
    file, term, _ = _sum_pairs(np.concatenate(files), np.concatenate(terms))
    return TermCounts(list(numbers), *_sum_pairs(components[file], term), sizes)


def guess_names(collection: Collection, groups: Sequence[Sequence[int]]) -> list[Name | None]:
    """Name each group of rows by the text view or else the small network, where it is confident."""
    if not groups:
        return []
    columns, classifier = _text_columns(collection), _has_classifier(collection)

    def guess(rows: Sequence[int]) -> Name | None:
        if len(rows) < MIN_FILES:
            return None
        text = _by_text(collection.features(np.array(rows), columns)) if columns else None
        if not text and classifier:
            text = _by_classifier([collection.thumbnail(row) for row in rows])
        return Name(text, "model", None) if text else None

    with ThreadPoolExecutor(os.process_cpu_count()) as pool:
        return [*pool.map(guess, groups[:MAX_GUESSES]), *[None] * len(groups[MAX_GUESSES:])]


def _by_text(vectors: np.ndarray) -> str | None:
    from mngs_core.views.learned.subjects import likely_subject

    text, probability = likely_subject(vectors)
    return text if probability >= MIN_TEXT_PROBABILITY else None


def _by_classifier(thumbnails: list[bytes]) -> str | None:
    from mngs_core.images.decode import decode
    from mngs_core.views.learned.classes import likely_classes

    # Most clusters get no name, and their first half of images already shows that.
    for some in (thumbnails[: len(thumbnails) // 2], thumbnails):
        [(text, probability)] = likely_classes(np.stack([decode(one).pixels for one in some]), 1)
        if (1 - probability) * len(some) > (1 - MIN_PROBABILITY) * len(thumbnails):
            return None
    return text


def _text_columns(collection: Collection) -> slice | None:
    """Return the columns of the view whose words are shipped, if the index has it."""
    if not any(view.name == "siglip" for view in collection.manifest.views):
        return None
    from mngs_core.encoding.features import columns_of

    columns = columns_of(collection.manifest.views)
    return next(span for view, span in columns.items() if view.name == "siglip")


def _has_classifier(collection: Collection) -> bool:
    """Say whether the index uses a model, and the small network is at hand without a download."""
    from mngs_core.views import is_learned

    if not any(is_learned(view.name) for view in collection.manifest.views):
        return False
    from mngs_core.views.learned import presets, runtime

    return runtime.is_prepared(presets.MOBILENET)


def _sources(collection: Collection) -> Iterator[tuple[pa.Array, list[list[Term]]]]:
    """Yield, for each source of terms, each file's value (or null) and each value's terms."""
    files, rows = collection.files, collection.rows_of_files
    marked = collection.marks.by_row(LABEL)
    is_marked = pa.array(np.isin(rows, list(marked)))
    value_of_file = pc.index_in(pa.array(rows, pa.int64()), pa.array(list(marked), pa.int64()))
    yield value_of_file, [[("label", text) for text in texts] for texts in marked.values()]

    # A marked label overrules what the file's folder and metadata say.
    folders = pc.replace_substring_regex(files["address"], r"[^/]*$", "")
    for column, parse in (folders, _folder_terms), (files["metadata"], _metadata_terms):
        encoded = column.combine_chunks().dictionary_encode()
        values = encoded.dictionary.to_pylist()
        yield pc.if_else(is_marked, None, encoded.indices), [parse(value) for value in values]

    properties = collection.properties("keywords", "title")
    for name, kind in ("keywords", "keyword"), ("title", "caption"):
        column = properties[name].combine_chunks()
        present = pa.array(np.flatnonzero(column.is_valid()))
        value_of_file = pc.index_in(pa.array(rows, pa.int64()), present)
        yield value_of_file, [_terms(kind, value) for value in column.take(present).to_pylist()]


def _folder_terms(folder: bytes) -> list[Term]:
    """Return the folders that a file lies in, innermost first."""
    names = reversed(folder.decode(errors="replace").split("/"))
    return [("folder", name) for name in names if name and not _NO_SUBJECT.fullmatch(name)]


def _metadata_terms(document: str) -> list[Term]:
    return [
        term
        for key, value in flattened(json.loads(document)).items()
        for kind, columns in _COLUMNS.items()
        if key.casefold().removeprefix("sidecar.") in columns
        for term in _terms(kind, value)
    ]


def _terms(kind: str, value: object) -> list[Term]:
    if isinstance(value, list):
        return [term for one in value for term in _terms(kind, one)]
    text = "" if value is None else str(value)
    if kind == "caption":
        texts = [word for word in _WORD.findall(text.lower()) if not _STOP_WORDS.fullmatch(word)]
    else:
        texts = re.split("[,;|]", text.lower()) if kind == "keyword" else [text]
    return [(kind, text.strip()) for text in texts if text.strip()]


def _sum_pairs(
    first: np.ndarray, second: np.ndarray, counts: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the distinct pairs of two arrays of numbers, and the sum of each pair's counts."""
    keys, pair = np.unique(first.astype(np.int64) << 32 | second, return_inverse=True)
    return keys >> 32, keys & 0xFFFFFFFF, np.bincount(pair, counts, len(keys))
