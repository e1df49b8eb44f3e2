"""Publishing versions."""

from mngs_core.store.storage import open_storage
from mngs_core.store.versions import SPARE, newest_version, publish_version, read_version


def test_a_failed_write_of_the_spare_manifest_is_logged(small_index, tmp_path, caplog):
    (tmp_path / SPARE).mkdir()
    storage = open_storage(tmp_path)
    publish_version(storage, read_version(open_storage(small_index.location), 1))
    assert newest_version(storage) == 1
    assert "its spare copy is not: cannot write" in caplog.text
