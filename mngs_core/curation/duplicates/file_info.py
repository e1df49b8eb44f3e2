"""What a file carries besides its bytes, and how it ranks among files with the same bytes."""

import json
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from mngs_core.curation.duplicates.annotation_files import AnnotationFiles
from mngs_core.curation.duplicates.folders import backup_signs, folder_ranks, label_folders
from mngs_core.curation.duplicates.image_set import file_times
from mngs_core.curation.duplicates.rules import DropRules
from mngs_core.curation.duplicates.sidecars import Sidecars
from mngs_core.images.sources.libraries import Libraries
from mngs_core.search.collection import Collection
from mngs_core.search.labels import flattened
from mngs_core.search.marks import DROP, KEEP, LABEL, TAG

# File managers keep a person's tags, comment and stars in these extended attributes.
_ATTRIBUTES = ("user.xdg.tags", "user.xdg.comment", "user.baloo.rating")


class FileInfo(NamedTuple):
    file: int
    """Its position among the collection's files."""
    path: str
    id: str
    problem: str | None
    """How it differs from what was indexed."""
    is_link: bool
    is_archived: bool
    library: str | None
    """The program that manages it."""
    verdict: str | None
    """`KEEP` or `DROP`, if it is marked so."""
    rank: int
    """From `DropRules.prefer` and `DropRules.avoid`; the lowest is the best."""
    backup_signs: int
    time: int
    label: str | None
    label_is_folder: bool
    tags: set[str]
    metadata: dict[str, object]
    sidecars: list[str]
    annotates: list[str]
    """The images that it is the mask of."""
    named_in: str | None
    """A file of annotations that names it."""

    def keep_order(self) -> tuple[object, ...]:
        """Return the keys by which the least of several identical files is kept."""
        return (
            self.problem is not None,
            self.verdict == DROP,
            self.is_link,
            self.verdict != KEEP,
            self.rank,
            self.library is not None,
            self.is_archived,
            self.backup_signs,
            self.label is None,
            self.named_in is None,
            -len(self.metadata),
            -len(self.sidecars),
            self.time,
            len(self.path),
            self.path,
        )


def describe_files(
    collection: Collection,
    groups: Sequence[Sequence[int]],
    stale: Mapping[int, str],
    rules: DropRules,
    only: Sequence[Sequence[int]] | None = None,
) -> dict[int, FileInfo]:
    """Describe the files in these groups of copies, or `only` in some, by their positions."""
    files = sorted({file for group in (groups if only is None else only) for file in group})
    ranks = folder_ranks(collection, rules.prefer, rules.avoid)
    if not files:
        return {}
    table = collection.files.take(files)
    classes = (
        label_folders(collection, groups, in_doubt=True) if rules.folder_labels is None else set()
    )
    sidecars, libraries, marks = Sidecars(collection), Libraries(), collection.marks
    annotation_files = AnnotationFiles(collection, sidecars)
    verdicts = _verdicts_that_hold(collection, marks.verdicts, stale)
    columns = zip(
        files,
        table["container"].is_valid().to_pylist(),
        backup_signs(table["address"]).tolist(),
        file_times(table).tolist(),
        table["metadata"].to_pylist(),
        strict=True,
    )
    described = {}
    for file, is_archived, signs, time, document in columns:
        path, id = collection.path_of(file), collection.id_of(collection.rows_of_files[file])
        values = flattened(json.loads(document or "{}"))
        metadata = {key: value for key, value in values.items() if value not in (None, "", [])}
        listed = [str(metadata.pop(key)) for key in list(metadata) if key.lower() == LABEL]
        label = next(iter([*marks.of(LABEL, id), *listed]), None)
        folder = os.path.dirname(path)
        label_is_folder = label is None and bool(rules.folder_labels or folder in classes)
        described[file] = FileInfo(
            file=file,
            path=path,
            id=id,
            problem=stale.get(file),
            is_link=os.path.islink(path),
            is_archived=is_archived,
            library=libraries.program_of(path),
            verdict=verdicts.get(file),
            rank=int(ranks[file]),
            backup_signs=signs,
            time=time,
            label=os.path.basename(folder) if label_is_folder else label,
            label_is_folder=label_is_folder,
            tags={tag.casefold() for tag in marks.of(TAG, id)},
            metadata=metadata | _attributes(path),
            sidecars=[*sidecars.of(path), *sidecars.possible(path)],
            annotates=sidecars.annotated_by(path),
            named_in=annotation_files.naming(path),
        )
    return described


def _attributes(path: str) -> dict[str, bytes]:
    with suppress(OSError, AttributeError):  # Python reads them only on Linux
        return {name: os.getxattr(path, name) for name in os.listxattr(path) if name in _ATTRIBUTES}
    return {}


def _verdicts_that_hold(
    collection: Collection, verdicts: Mapping[int, str], stale: Mapping[int, str]
) -> dict[int, str]:
    """Leave out each drop whose identical files, which were to stay, have all been lost since."""
    holding = dict(verdicts)
    for row in set(collection.rows_of_files[list(stale)].tolist()):
        files = collection.files_of(row).tolist()
        staying = {file for file in files if verdicts.get(file) != DROP}
        if staying and staying <= stale.keys():
            for file in set(files) - staying:
                del holding[file]
    return holding
