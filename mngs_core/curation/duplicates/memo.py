"""What earlier searches found, so that a search compares only what has changed.

A key is a hash of all the inputs of one step, so a search gives the same answer with a memo as
without. A version's memo holds only the steps of its own search, and is pruned with it.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Self

import numpy as np
import PIL
import pyarrow as pa
import xxhash

from mngs_core.errors import MngsError
from mngs_core.search.collection import Collection
from mngs_core.store.derived import read_derived, read_newest_derived, write_derived

_SCHEMA = pa.schema({"key": pa.binary(16), "value": pa.large_string()})


@cache
def code_digest() -> str:
    """Return a hash of the code that compares images. What other code stored is not read."""
    digest = xxhash.xxh3_64(PIL.__version__.encode())
    with suppress(PackageNotFoundError):
        digest.update(version("mngs").encode())
    for path in sorted(Path(__file__).parent.rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()


def key_of(*inputs: bytes | np.ndarray) -> bytes:
    return xxhash.xxh3_128_digest(
        b"".join(one if isinstance(one, bytes) else one.tobytes() for one in inputs)
    )


class Memo:
    """Texts by key. It starts with those of an earlier search, and collects those of this one."""

    def __init__(self, earlier: pa.Table | None = None) -> None:
        self._earlier = _SCHEMA.empty_table() if earlier is None else earlier.combine_chunks()
        keys = np.array(self._earlier["key"].to_numpy(), "S16")
        self._order = np.argsort(keys)
        self._keys = keys[self._order]
        self._used: list[pa.Table] = []
        self.is_complete = True
        """False once a step had to do without a source file."""

    @classmethod
    def read(cls, collection: Collection, kinds: Iterable[str]) -> Self:
        """Start from this version's memo, or else from the latest one before it."""
        return cls(read_newest_derived(collection.storage, collection.manifest, _name(kinds)))

    def recall(self, keys: Sequence[bytes]) -> list[str | None]:
        """Return each key's text, or None if there is none."""
        if not len(self._keys):
            return [None] * len(keys)
        wanted = np.array(keys, "S16")
        at = self._keys.searchsorted(wanted).clip(max=len(self._keys) - 1)
        found = self._earlier.take(pa.array(self._order[at], mask=self._keys[at] != wanted))
        self._used.append(found.drop_null())
        return list(found["value"].to_pylist())

    def add(self, keys: Sequence[bytes], texts: Sequence[str], is_complete: bool) -> None:
        """Keep these results, unless they would be others with every source file at hand."""
        self.is_complete &= is_complete
        if is_complete:
            self._used.append(pa.table([keys, texts], _SCHEMA))

    def keep_all(self) -> None:
        """Say that this search is the earlier one over again."""
        self._used = [self._earlier]

    def write(self, collection: Collection, kinds: Iterable[str]) -> None:
        place = collection.storage, collection.manifest, _name(kinds)
        is_unchanged = len(self._used) == 1 and self._used[0] is self._earlier
        if self._used and not (is_unchanged and read_derived(*place)):
            with suppress(MngsError, OSError):  # the index may be read-only
                write_derived(*place, pa.concat_tables(self._used))


def _name(kinds: Iterable[str]) -> str:
    return "-".join(["memo", *sorted(kinds), code_digest()])
