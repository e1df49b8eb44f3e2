"""Results are plain lists that a notebook shows as thumbnails."""

import base64
import pickle
import re
import shutil

from mngs_core import Index, build_index, find_duplicates
from mngs_core.search import gallery
from tests.photos import write_photos


def thumbnails(results):
    return [*map(base64.b64decode, re.findall(r"base64,([^\"]+)", results._repr_html_()))]


def test_hits_and_clusters_show_their_thumbnails(small_index, monkeypatch):
    index = Index.open(small_index.location)
    hits, clusters = index.search(index.paths()[0], 6), index.clusters(2)
    assert thumbnails(hits) == [index.thumbnail(hit.id) for hit in hits]
    assert thumbnails(hits[:2]) == thumbnails(hits)[:2]
    assert thumbnails(clusters) == [index.thumbnail(e.id) for c in clusters for e in c.examples]
    copy = pickle.loads(pickle.dumps(hits))
    assert (type(copy), copy) == (list, hits)
    monkeypatch.setattr(gallery, "MAX_THUMBNAILS", 3)
    assert len(thumbnails(clusters)) == 3
    assert "first 3 of 8 images" in clusters._repr_html_()


def test_groups_show_their_files_and_a_name_stays_text(tmp_path):
    paths = write_photos(tmp_path / "photos", 4)
    shutil.copy(paths[0], paths[0].with_name('"><script>.jpg'))
    build_index(tmp_path / "photos", tmp_path / "index", views="color")
    groups = find_duplicates(Index.open(tmp_path / "index"))
    assert len(thumbnails(groups)) == 2
    assert "<script" not in groups._repr_html_()
    assert "&quot;&gt;&lt;script&gt;.jpg" in groups._repr_html_()
