"""Tell from the names in a folder which files are the sidecars of which image.

Indexing reads those that hold metadata. Cleaning compares and moves all of them.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from mngs_core.images.formats import is_image_name
from mngs_core.images.sources.names import SIDECAR_KINDS, container_kind

RECORDINGS = ("wav", "mov", "mp4")
# After an image's whole name (a.jpg.xmp), any ending makes a sidecar. After its stem (a.xmp), these
# do: metadata, edits, annotations, map coordinates, a voice note and a Live Photo's film.
_ENDINGS = frozenset(
    (
        *(*SIDECAR_KINDS, "yml", "yaml", "xml", "md", "caption", "pts", "mat"),
        *("aae", "acr", "arp", "dop", "on1", "pp3", "tfw", "jgw", "pgw", "wld", "prj"),
        *RECORDINGS,
    )
)
# WebDataset's key ends at the first dot: 17.json describes 17.left.png.
_OF_A_SAMPLE = ("json", "txt", "cls")

# Google Takeout adds this to an image's name, cuts the result short, and then numbers repeats.
_SUPPLEMENT = "supplemental-metadata"
# It cuts at 46 characters today. A shorter name is never taken for one that was cut.
_MIN_CUT_BYTES = 40
_NUMBER = re.compile(r"\(\d+\)\Z")
# An edit has no sidecar of its own. Its suffix is in the account's language.
_EDITED = re.compile(
    r"-(edited|effects|bearbeitet|bewerkt|modifié|modificato|(ha )?editado|editat|edytowane|"
    r"redigerad|redigeret|redigert|muokattu|upraveno|szerkesztve|измененный|編集済み|已修改|수정됨)"
    r"(?=(\(\d+\))?\Z)"
)


class Sidecar(NamedTuple):
    name: str
    is_guess: bool
    """Whether only its content can tell that it describes the image."""


class FolderSidecars:
    """The sidecars among the files of one folder."""

    def __init__(self, names: Iterable[str]) -> None:
        self._others: list[str] = []
        self._by_spelling: dict[str, list[str]] = defaultdict(list)
        self._by_key: dict[str, list[str]] = defaultdict(list)
        self._after_name: dict[str, list[str]] = defaultdict(list)
        self._exported: dict[str, dict[str, str]] = defaultdict(dict)
        sidecars: list[str] = []
        for name in sorted(names):
            (sidecars if _may_be_sidecar(name) else self._others).append(name)
        # Letter case is ignored, except that aB.json stays with aB.jpg where there is an Ab.jpg.
        spelled = {key for name in self._others for key in _keys(name)} if sidecars else set()
        for name in sidecars:
            self._add(name, spelled)
        lengths = {len(one) for one in self._exported if len(_encoded(one)) >= _MIN_CUT_BYTES}
        self._cut_lengths = sorted(lengths, reverse=True)

    def of(self, image: str) -> list[Sidecar]:
        """Return an image's sidecars: the certain ones from general to specific, then guesses."""
        found: dict[str, bool] = {}
        sample, stem, _ = keys = _keys(image)
        for key in dict.fromkeys(keys):
            for name in (*self._by_key.get(_fold(key), ()), *self._by_spelling.get(key, ())):
                if key != sample or key == stem or kind_of(name) in _OF_A_SAMPLE:
                    found[name] = False
        guesses = self._after_name.get(_fold(image), [])
        if self._exported and "json" not in map(kind_of, found):
            guesses = [*next(filter(None, self._exports_for(_fold(image))), ()), *guesses]
        for name in guesses:
            found.setdefault(name, True)
        return [Sidecar(*item) for item in found.items()]

    def owners(self, sidecar: str) -> list[str]:
        """Return the files that a sidecar may describe."""
        return self._owners.get(sidecar, [])

    @cached_property
    def _owners(self) -> dict[str, list[str]]:
        owners = defaultdict(list)
        for name in self._others:
            for sidecar in self.of(name):
                owners[sidecar.name].append(name)
        return owners

    def _add(self, name: str, spelled: set[str]) -> None:
        stem = name.rpartition(".")[0]
        (self._by_spelling[stem] if stem in spelled else self._by_key[_fold(stem)]).append(name)
        subject, number = _split_number(_fold(stem))
        is_json = kind_of(name) == "json"
        # a.jpg.supplemental-metadata(1).json is not for a.jpg, but for a(1).jpg.
        if not (is_json and number) and (image := _image_before(stem)):
            self._after_name[_fold(image)].append(name)
        if is_json:
            before, dot, last = subject.rpartition(".")
            subject = before if dot and _SUPPLEMENT.startswith(last) else subject
            self._exported[subject][number] = name

    def _exports_for(self, image: str) -> Iterator[list[str]]:
        """Yield the files under each name that Takeout may have given to this image's JSON."""
        stem = _keys(image)[1]
        ending = image[len(stem) :]
        originals = dict.fromkeys((stem, _EDITED.sub("", stem)))
        spellings = [pair for one in originals for pair in ((one, ""), _split_number(one))]
        for subject, number in spellings:
            for key in (subject + ending, subject):
                if name := self._exported.get(key, {}).get(number):
                    yield [name]
        # Names that were cut to the same text are numbered, though their images are not.
        subject, number = spellings[-1]
        for length in self._cut_lengths:
            if length < len(subject + ending):
                alike = self._exported.get((subject + ending)[:length], {})
                yield [alike[one] for one in sorted(alike, key=lambda one: one != number)]


def kind_of(name: str) -> str:
    """Return a name's ending in lower case, without the dot."""
    return name.rpartition(".")[2].lower()


def fits_title(image: str, title: str) -> bool:
    """Tell whether an export may have saved the photo with this title under this name."""

    def letters(name: str) -> str:
        stem = _split_number(_EDITED.sub("", _keys(_fold(name))[1]))[0]
        return re.sub(r"[\W_]", "", stem)

    return letters(title).startswith(letters(image))


def _may_be_sidecar(name: str) -> bool:
    stem = name.rpartition(".")[0]
    if not stem or is_image_name(name) or container_kind(name):
        return False
    return kind_of(name) in _ENDINGS or _image_before(stem) is not None


def _keys(image: str) -> tuple[str, str, str]:
    """Return the sample's key, the stem and the name: ``a``, ``a.left`` and ``a.left.jpg``."""
    stem = image.rpartition(".")[0] or image
    return image.partition(".")[0] or stem, stem, image


def _image_before(text: str) -> str | None:
    """Return the longest name of an image that the text starts with, up to a dot."""
    while "." in text:
        if is_image_name(text):
            return text
        text = text.rpartition(".")[0]
    return None


def _split_number(text: str) -> tuple[str, str]:
    number = _NUMBER.search(text)
    return (text[: number.start()], number[0]) if number else (text, "")


def _fold(name: str) -> str:
    return unicodedata.normalize("NFC", name).lower()


def _encoded(name: str) -> bytes:
    return name.encode(errors="replace")
