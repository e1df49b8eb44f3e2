import json

import pyarrow as pa

from mngs_core.search.labels import labels_of


def test_a_nested_key_has_the_name_that_filters_give_it():
    documents = [{"tag": {"kind": "dog"}}, {"tag": {"kind": "cat"}}, {"tag": "plain"}, {}]
    files = pa.table({"metadata": [*map(json.dumps, documents), None]})
    labels, names = labels_of(files, "tag.kind")
    assert (labels.tolist(), names) == ([1, 0, -1, -1, -1], ["cat", "dog"])
