"""Random sequences of edits, marks, updates, cleans and undos, with kills and a full disk."""

import errno
import itertools
import os
import random
import resource
import signal
from contextlib import suppress
from functools import cache

import pytest

from benchmarks.edits import cropped, encoded, scaled
from mngs_core import Index, MngsError, build_index, clean, find_duplicates, mark, undo_clean
from mngs_core.store.segments import content_id
from tests.curation.scenes import photo, write
from tests.curation.test_clean import other_disk, tree  # noqa: F401
from tests.curation.test_drops import kept

ROUNDS = 10
FOLDERS = ("", "2019", "Backup", "Backup/deep")
DISK_CALLS = ("rename", "link", "unlink", "fsync", "mkdir", "rmdir", "sendfile", "utime")


@cache
def images():
    """Return the bytes of each image, with those that may stand in for it."""
    found = {}
    for number in range(3):
        whole = scaled(photo(number), 0.6)
        original = encoded(whole, quality=95)
        found[original] = found[encoded(cropped(whole, 0.1))] = None
        found[encoded(scaled(whole, 0.5))] = original
    return found


def contents(*folders, quarantined=True):
    paths = (path for folder in folders for path in folder.rglob("*") if path.is_file())
    return {
        path.read_bytes()
        for path in paths
        if path.suffix in (".jpg", ".xmp") and (quarantined or ".mngs-quarantine" not in path.parts)
    }


def run_with_fault(action, fault, calls):
    """Run in a child that is killed at a call to the disk, or whose disk is full from there on."""
    if pid := os.fork():
        assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) in (0, -signal.SIGKILL)
        return
    count = itertools.count()

    def faulty(name, real):
        def call(*arguments, **options):
            if next(count) >= calls:
                if fault == "kill":
                    os.kill(os.getpid(), signal.SIGKILL)
                # The kernel now cuts writes short, and no new name fits either.
                resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
                if name in ("rename", "link", "mkdir"):
                    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            return real(*arguments, **options)

        return call

    status = 1
    try:
        for name in DISK_CALLS:
            setattr(os, name, faulty(name, getattr(os, name)))
        with suppress(MngsError):
            action()
        status = 0
    finally:
        os._exit(status)


class Collection:
    """A source and its index. Each public method is one step, and checks what it must not lose."""

    def __init__(self, folder, disk, seed):
        self.photos, self.location, self.disk = folder / "photos", folder / "index", disk
        self.random = random.Random(seed)
        self.given_up, self.dropped_once, self.before_cleaning = set(), set(), None
        self.moves = self.exact_undos = 0
        for _ in range(20):
            self.add()
        self.update()

    def add(self):
        self._edit(self._new_name(), self.random.choice(list(images())))

    def add_sidecar(self):
        self._edit(self._any_file().with_suffix(".xmp"), self.random.choice([b"1", b"2"]))

    def overwrite(self):
        self._edit(self._any_file(), self.random.choice(list(images())))

    def delete(self):
        self._edit(self._any_file(), None)

    def rename(self):
        self._any_file().rename(self._edit(self._new_name(), None))

    def link(self):
        target, name = self._any_file(), self._edit(self._new_name(), None)
        with suppress(FileNotFoundError):
            self.random.choice([os.link, os.symlink])(target, name)

    def update(self):
        build_index(self.photos, self.location, views="color", fit_size=16, allow_removal=True)
        self.index = Index.open(self.location)

    def mark(self):
        path, collection = self.random.choice(self.index.paths()), self.index.collection
        rows = collection.rows_of_files[[self.index.paths().index(path)]]
        id, [twins] = collection.id_of(rows[0]), collection.paths_of(rows)
        choice = self.random.random()
        if choice < 0.4:
            mark(self.index, path, keep=True)
        elif choice < 0.5:
            mark(self.index, twins, drop=True)
            self.given_up.add(id)
        elif len(twins) > 1 and id not in self.dropped_once:
            mark(self.index, path, drop=True)
        self.dropped_once |= {id} if choice >= 0.4 else set()

    def keep_list(self):
        listed = (self.photos / name for name in kept(self.index))
        self._check_held({path.read_bytes() for path in listed if path.is_file()}, self._held())

    def clean(self):
        groups, held = find_duplicates(self.index), self._held()
        if not self._is_cleaned():
            self.before_cleaning = tree(self.photos)
        to = self.random.choice([None, self.disk])
        self._run(lambda: clean(self.index, apply=True, to=to, groups=groups))
        self.moves += self._is_cleaned()
        self._check_held(self._held(), held)

    def undo(self):
        before = {name: one for name, one in tree(self.photos).items() if ".mngs" not in name}
        self._run(lambda: undo_clean(self.index))
        undo_clean(self.index)
        after = tree(self.photos)
        assert all(after[name][:3] == one[:3] for name, one in before.items() if one)
        if self.before_cleaning is not None:
            assert (after, tree(self.disk)) == (self.before_cleaning, {})
            self.exact_undos += 1

    def _run(self, action):
        everything = contents(self.photos, self.disk)
        if fault := self.random.choice([None, "kill", "kill", "full"]):
            run_with_fault(action, fault, self.random.randrange(60))
        else:
            action()
        assert contents(self.photos, self.disk) >= everything

    def _check_held(self, now, before):
        for lost in before - now:
            is_sidecar = lost not in images()
            wanted = self.dropped_once if is_sidecar else content_id(lost).hex() in self.given_up
            assert wanted or (not is_sidecar and images()[lost] in now)

    def _held(self):
        return contents(self.photos, quarantined=False)

    def _is_cleaned(self):
        return any(self.disk.iterdir()) or (self.photos / ".mngs-quarantine").exists()

    def _any_file(self):
        paths = sorted(self.photos.rglob("*.jpg"))
        return self.random.choice([one for one in paths if ".mngs-quarantine" not in one.parts])

    def _new_name(self):
        names = (self.photos / folder / f"{n}.jpg" for folder in FOLDERS for n in range(12))
        return self.random.choice([name for name in names if not os.path.lexists(name)])

    def _edit(self, path, data):
        self.before_cleaning = None
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        if data is not None:
            write(path.parent, {path.name: data})
        return path


@pytest.mark.full
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("seed", range(int(os.environ.get("MNGS_TEST_SEEDS", 3))))
def test_no_sequence_loses_an_image_and_undo_restores_the_tree(tmp_path, other_disk, seed):  # noqa: F811
    state = Collection(tmp_path, other_disk, seed)
    edits = [state.add, state.add_sidecar, state.overwrite, state.delete, state.rename, state.link]
    others = [state.update, state.mark, state.mark, state.keep_list]
    for _ in range(ROUNDS):
        for step in state.random.choices(edits + others, k=3):
            step()
        for step in [state.clean, *state.random.choices([state.clean, *others, state.delete])]:
            step()
        state.undo()
    assert state.moves > 3
    assert state.exact_undos > 1
