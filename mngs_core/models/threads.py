"""BLAS rounds differently on another number of threads, and a near tie in a fit turns on that."""

import contextlib
import functools
from collections.abc import Iterator

from threadpoolctl import ThreadpoolController

_controller = functools.cache(ThreadpoolController)  # finding the libraries takes milliseconds


@contextlib.contextmanager
def one_thread() -> Iterator[None]:
    """Give the same bits here as on a Dask worker. Also a decorator."""
    with _controller().limit(limits=1, user_api="blas"):
        yield
