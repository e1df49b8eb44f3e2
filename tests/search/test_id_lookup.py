import numpy as np

from mngs_core.search.id_lookup import IdLookup


def test_ids_that_start_alike_or_repeat_are_told_apart():
    rng = np.random.default_rng(0)
    data = rng.integers(0, 256, (300, 16), np.uint8)
    data[100:150, :7], data[150:200, :12], data[200:210] = data[0, :7], data[1, :12], data[2]
    data[210], data[211] = 0, 255
    texts, lookup = [row.tobytes().hex() for row in data], IdLookup(data.view(np.uint64))
    for count in (0, 20, 5000):
        asked = rng.integers(0, len(data), count)
        expected = [texts.index(texts[row]) for row in asked]
        assert lookup.rows_of(data[asked].view(np.uint64)).tolist() == expected
    for digits in (text[:length] for text in texts[::3] for length in (8, 15, 32)):
        expected = [row for row, text in enumerate(texts) if text.startswith(digits)]
        assert sorted(lookup.starting_with(digits)) == expected
