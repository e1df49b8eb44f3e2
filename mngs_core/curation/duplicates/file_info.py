"""What a file carries besides its bytes, and how it ranks among files with the same bytes."""

import json
import os
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from mngs_core.curation.duplicates.folders import backup_signs, folder_ranks, label_folders
from mngs_core.curation.duplicates.image_set import file_times
from mngs_core.curation.duplicates.rules import DropRules
from mngs_core.curation.duplicates.sidecars import Sidecars
from mngs_core.images.sources.libraries import Libraries
from mngs_core.search.collection import Collection
from mngs_core.search.labels import flattened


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
    rank: int
    """From `DropRules.prefer` and `DropRules.avoid`; the lowest is the best."""
    backup_signs: int
    time: int
    label: str | None
    label_is_folder: bool
    metadata: dict[str, object]
    sidecars: list[str]

    def keep_order(self) -> tuple[object, ...]:
        """Return the keys by which the least of several identical files is kept."""
        return (
            self.problem is not None,
            self.is_link,
            self.rank,
            self.library is not None,
            self.is_archived,
            self.backup_signs,
            self.label is None,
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
) -> dict[int, FileInfo]:
    """Describe the files in these groups of copies, by their positions."""
    files = sorted({file for group in groups for file in group})
    ranks = folder_ranks(collection, rules.prefer, rules.avoid)
    if not files:
        return {}
    table = collection.files.take(files)
    classes = label_folders(collection, groups) if rules.folder_labels is None else set()
    sidecars, libraries = Sidecars(collection), Libraries()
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
        path = collection.path_of(file)
        values = flattened(json.loads(document or "{}"))
        metadata = {key: value for key, value in values.items() if value not in (None, "", [])}
        label = next((str(metadata[key]) for key in metadata if key.lower() == "label"), None)
        folder = os.path.dirname(path)
        label_is_folder = label is None and bool(rules.folder_labels or folder in classes)
        described[file] = FileInfo(
            file=file,
            path=path,
            id=collection.id_of(collection.rows_of_files[file]),
            problem=stale.get(file),
            is_link=os.path.islink(path),
            is_archived=is_archived,
            library=libraries.program_of(path),
            rank=int(ranks[file]),
            backup_signs=signs,
            time=time,
            label=os.path.basename(folder) if label_is_folder else label,
            label_is_folder=label_is_folder,
            metadata=metadata,
            sidecars=sidecars.of(path),
        )
    return described
