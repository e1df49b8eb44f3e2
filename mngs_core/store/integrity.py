"""Check stored objects against the sizes and checksums that manifests hold."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from mngs_core.errors import CorruptionError
from mngs_core.store.bundle import Bundle
from mngs_core.store.marks import read_log
from mngs_core.store.storage import open_storage
from mngs_core.store.storage.base import Location, Stat, Storage
from mngs_core.store.versions import list_versions, read_version, version_key


@dataclass(frozen=True)
class Damage:
    key: str
    problem: str

    def __str__(self) -> str:
        return f"{self.key} {self.problem}"


@dataclass(frozen=True)
class IntegrityReport:
    versions: list[int]
    objects: int
    bytes: int
    damage: list[Damage]


def verify(index: Location, version: int | None = None, *, every: bool = False) -> IntegrityReport:
    """Read everything that a version names: the newest, a given one, or `every` one kept."""
    storage = open_storage(index)
    kept = list(list_versions(storage)) or [0]
    numbers = kept if every else [kept[-1] if version is None else version]
    bundles: dict[str, Bundle] = {}
    damage = []
    for number in numbers:
        try:
            bundles |= {bundle.folder: bundle for bundle in read_version(storage, number).bundles()}
        except CorruptionError:
            damage.append(Damage(version_key(number), "is damaged"))
    try:
        read_log(storage)
    except CorruptionError as error:
        damage.append(Damage("marks:", str(error)))
    sizes = [size for bundle in bundles.values() for _, size, _ in bundle.contents()]
    return IntegrityReport(
        numbers, len(sizes), sum(sizes), damage + find_damage(storage, bundles.values())
    )


def find_damage(
    storage: Storage, bundles: Iterable[Bundle], *, since: float = float("-inf")
) -> list[Damage]:
    """List objects that are missing, of another size, or modified after `since` and corrupt."""
    objects = [item for bundle in bundles for item in bundle.contents()]
    present: dict[str, Stat] = {}
    for folder in {key.partition("/")[0] for key, _, _ in objects}:
        present |= storage.listing(folder)
    damage, suspects = [], []
    for key, size, expected in objects:
        if key not in present:
            damage.append(Damage(key, "is missing"))
        elif present[key].size != size:
            damage.append(Damage(key, f"has {present[key].size} bytes instead of {size}"))
        elif present[key].modified > since:
            suspects.append((key, expected))

    def check(suspect: tuple[str, int]) -> Damage | None:
        try:
            storage.load(*suspect)
        except CorruptionError:
            return Damage(suspect[0], "differs from its checksum")
        return None

    with ThreadPoolExecutor(4) as pool:
        return damage + [found for found in pool.map(check, suspects) if found]
