import os

# A benchmark measures the classic views unless it names others, as in ``--views auto``.
os.environ.setdefault("MNGS_VIEWS", "classic")
