"""What folders say about their files: a rank, a backup, a label. See docs/reference/cleaning.md."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mngs_core.errors import UsageError
from mngs_core.search.collection import Collection
from mngs_core.store.arrow_ops import texts, to_mask

# Sibling folders are classes if at least this share of them have names that could be labels.
MIN_LABEL_NAMES = 0.75
# Data sets are mostly stripped of capture dates. From this share of dated images on, the folders
# are probably a person's albums.
MIN_DATED_IN_ALBUMS = 0.5
# Classes hardly overlap. A folder with more than this share of its files elsewhere too is a
# selection or a backup, if that is at least MIN_OVERLAPPING_FILES files.
MAX_CLASS_OVERLAP = 0.9
MIN_OVERLAPPING_FILES = 2


def _any_word(words: str) -> str:
    return rf"(?:^|[^a-z])(?:{'|'.join(words.split())})(?:$|[^a-z])"


_BACKUP = _any_word(
    """back.?ups? bak bkp copy copies duplicates? dupes? dups? old recovered restored conflicted
    kopie sicherung copie sauvegarde copia respaldo"""
)
_BACKUP_SIGN = re.compile(rf"(?i){_BACKUP}|\(\d+\)(?:$|/|\.\w+$)")
_PLACE = _any_word(
    """photos? pictures? pics images? imgs? albums? library gallery dcim iphone android
    documents downloads? inbox imports? imported exports? exported uploads? shared
    sent received whatsapp telegram dropbox icloud nas archives? originals? masters?
    edits? edited small large resized thumbs? web misc unsorted sorted new folder untitled te?mp
    main best favou?rites? keep holidays? vacations? trips? wedding birthday christmas family
    training test testing val valid validation"""
)
_DATE = r"(?<!\d)(?:19|20)\d\d(?:[01]\d(?:[0-3]\d)?)?(?!\d)"
_NO_LABEL = re.compile(rf"{_PLACE}|{_DATE}|^\d{{3}}[a-z_]{{5}}$", re.IGNORECASE)
# These name a class as often as a place, so their siblings decide.
_EITHER = re.compile(_any_word("camera phone laptop desktop drive disk card train"), re.IGNORECASE)


def backup_signs(addresses: pa.Array) -> np.ndarray:
    """Count for each file the words in its path that say "backup" or "copy"."""
    return np.asarray(pc.count_substring_regex(addresses, _BACKUP_SIGN.pattern))


def folder_ranks(collection: Collection, prefer: Sequence[str], avoid: Sequence[str]) -> np.ndarray:
    """Rank each file: below 0 in `prefer`, the first lowest; above 0 in `avoid`; else 0.

    Of two named folders that hold a file, the one with fewer files decides.
    """
    ranks = np.zeros(len(collection.addresses), np.int64)
    named = zip(
        [*range(-len(prefer), 0), *range(1, len(avoid) + 1)], [*prefer, *avoid], strict=True
    )
    masks = [(rank, _files_under(collection, folder)) for rank, folder in named]
    for rank, mask in sorted(masks, key=lambda pair: -np.count_nonzero(pair[1])):
        ranks[mask] = rank
    return ranks


def _files_under(collection: Collection, folder: str) -> np.ndarray:
    """Read `folder` as a path from here, or else as names anywhere in the files' paths."""
    whole = os.path.expanduser(folder)
    for path in (os.path.abspath(whole), os.path.realpath(whole), whole):
        prefix = os.fsencode(path.rstrip("/") + "/")
        if folder and (mask := to_mask(pc.starts_with(collection.addresses, prefix))).any():
            return mask
    names = os.fsencode(f"/{os.path.normpath(folder)}/")
    if not (mask := to_mask(pc.match_substring(collection.addresses, names))).any():
        raise UsageError(f"no indexed file lies in a folder {folder!r}")
    return mask


def label_folders(
    collection: Collection, copies: Iterable[Sequence[int]], *, in_doubt: bool = False
) -> set[str]:
    """Return the folders that seem to be the classes of a data set.

    `copies` holds the files of each group of copies. `in_doubt` adds the folders that may as well
    be albums: nothing is dropped on a guess.
    """
    encoded = pc.replace_substring_regex(collection.addresses, "/[^/]*$", "").dictionary_encode()
    folders, numbers = texts(encoded.dictionary), encoded.indices.to_numpy()
    has_date = to_mask(collection.contents["captured"].is_valid())[collection.rows_of_files]
    sizes, dated = np.bincount(numbers), np.bincount(numbers, has_date)
    overlapping = Counter[int]()
    for files in copies:
        if len(set(homes := numbers[list(files)].tolist())) > 1:
            overlapping.update(homes)

    roots = {source.root.rstrip("/") for source in collection.manifest.sources}
    siblings = defaultdict(list)
    for number, folder in enumerate(folders):
        parent, name = os.path.split(folder)
        shared = overlapping[number]
        is_selection = (
            shared >= MIN_OVERLAPPING_FILES and shared > MAX_CLASS_OVERLAP * sizes[number]
        )
        if not (folder in roots or is_selection or _BACKUP_SIGN.search(name)):
            siblings[parent].append(number)

    found = set[str]()
    for some in siblings.values():
        names = {folders[one]: os.path.basename(folders[one]) for one in some}
        places = {folder for folder, name in names.items() if _NO_LABEL.search(name)}
        labels = {one for one in names.keys() - places if not _EITHER.search(names[one])}
        if len(some) < 2 or not labels:
            continue
        are_classes = len(labels) >= MIN_LABEL_NAMES * len(labels | places)
        if in_doubt:
            found.update(names if are_classes else labels)
        elif are_classes and dated[some].sum() < MIN_DATED_IN_ALBUMS * sizes[some].sum():
            found.update(names)
    return found
