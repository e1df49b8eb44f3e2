"""Random histories of changes, rollbacks and prunes, checked against brute force."""

import shutil
import tempfile
from pathlib import Path

import numpy as np
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule

from mngs_core import Index, build_index, prune, rollback, verify, versions
from tests.equality import id_of, indexed
from tests.photos import photo_bytes

PICTURES = [photo_bytes(seed, seed % 3) for seed in range(24)]
BY_ID = {id_of(data): data for data in PICTURES}
names = st.builds("{}/{}.jpg".format, st.sampled_from("ab"), st.integers(0, 11))
pictures = st.sampled_from(PICTURES)


class History(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp())
        self.photos, self.location = self.folder / "photos", self.folder / "index"
        self.files, self.published = {}, {}

    def teardown(self):
        shutil.rmtree(self.folder)

    @initialize()
    def start(self):
        self.write({f"a/{number}.jpg": PICTURES[number] for number in range(12)})

    @rule(files=st.dictionaries(names, pictures, min_size=1, max_size=3))
    def write(self, files):
        for name, data in files.items():
            path = self.photos / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)
            self.files[str(path)] = id_of(data)
        self.update()

    @rule(which=st.integers(0, 99), name=names)
    def move(self, which, name):
        old, new = sorted(self.files)[which % len(self.files)], self.photos / name
        new.parent.mkdir(exist_ok=True)
        Path(old).replace(new)
        self.files[str(new)] = self.files.pop(old)
        self.update()

    @precondition(lambda self: len(self.files) > 4)
    @rule(which=st.sets(st.integers(0, 4), min_size=1, max_size=3))
    def delete(self, which):
        for path in [sorted(self.files)[number] for number in which]:
            Path(path).unlink()
            del self.files[path]
        self.update()

    @rule(which=st.integers(0, 99))
    def roll_back(self, which):
        target = sorted(self.published)[which % len(self.published)]
        number = rollback(self.location, target).version
        assert number == max(self.published) + 1
        self.published[number] = self.published[target]
        self.check(number)

    @rule(keep=st.integers(1, 3))
    def drop_old_versions(self, keep):
        prune(self.location, keep, grace_s=0)
        self.published = dict(sorted(self.published.items())[-keep:])
        assert list(versions(self.location)) == list(self.published)
        assert verify(self.location, every=True).damage == []
        self.check(min(self.published))

    def update(self):
        newest = max(self.published, default=0)
        before = self.published.get(newest, {})
        report = build_index(self.photos, self.location, allow_removal=True)
        assert report.version == newest + (before != self.files)
        assert report.extracted <= len(set(self.files.values()) - set(before.values()))
        assert report.added + report.moved == len(self.files.keys() - before.keys())
        assert report.removed + report.moved == len(before.keys() - self.files.keys())
        assert report.changed == sum(before.get(path, id) != id for path, id in self.files.items())
        self.published[report.version] = dict(self.files)
        self.check(report.version)

    def check(self, version):
        expected = self.published[version]
        assert indexed(self.location, version) == expected
        index, ids = Index.open(self.location, version), sorted(set(expected.values()))
        features = np.stack([index.describe(BY_ID[id]).values for id in ids])
        scores = index.ranker.fusion.scores(features[:1], features)[0]
        hits = index.search(BY_ID[ids[0]], 100, ranking="fused")
        assert sorted(hit.id for hit in hits) == ids
        for hit in hits:
            assert abs(hit.score - scores[ids.index(hit.id)]) < 1e-3
            assert {hit.path, *hit.other_paths} == {p for p, id in expected.items() if id == hit.id}
        assert [hit.score for hit in hits[1:]] == sorted((h.score for h in hits[1:]), reverse=True)


TestHistory = History.TestCase
TestHistory.settings = settings(
    max_examples=5,
    stateful_step_count=12,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=list(HealthCheck),
)
