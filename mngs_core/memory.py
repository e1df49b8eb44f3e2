"""The memory budget of a machine or container, and how workers and decoders share it."""

import contextlib
import fcntl
import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from mngs_core.errors import UsageError

VARIABLE = "MNGS_MEMORY"
# What a worker's thread and its decoding process hold besides the image that is being decoded.
THREAD_BYTES = 512 << 20
# Room for a 24-megapixel image, at 8 bytes a pixel. No decoder gets less.
MIN_DECODE_BYTES = 256 << 20
WORKER_BYTES = THREAD_BYTES + MIN_DECODE_BYTES
CGROUPS = Path("/sys/fs/cgroup")


def memory_budget() -> int:
    """Return the bytes in `VARIABLE`, or else those of the container or the machine.

    `distributed.system` finds the same limits, but importing it would delay every small run.
    """
    if text := os.environ.get(VARIABLE, "").strip():
        from pydantic import ByteSize, TypeAdapter  # which a decoding process need not load

        with contextlib.suppress(ValueError):
            if (budget := TypeAdapter(ByteSize).validate_python(text)) >= MIN_DECODE_BYTES:
                return budget
        raise UsageError(f"{VARIABLE} must be a size such as 8GB, at least 256MiB, not {text!r}")
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    files = [CGROUPS / "memory.max", CGROUPS / "memory/memory.limit_in_bytes"]
    with contextlib.suppress(OSError):
        # Outside a container, a service or a batch job has a group of its own.
        group = Path(Path("/proc/self/cgroup").read_text().rpartition(":/")[2].strip())
        files += [CGROUPS / folder / "memory.max" for folder in (group, *group.parents)]
    for file in files:
        with contextlib.suppress(OSError, ValueError):  # "max" stands for no limit
            limits.append(int(file.read_text()))
    return min(limits)


@dataclass(frozen=True)
class DecodeBudget:
    """A machine's decoders each get a `share`, or one gets the `whole` while the others wait."""

    share: int
    whole: int
    lock_folder: Path | None = None

    @classmethod
    def of_this_thread(cls) -> DecodeBudget:
        budget, threads, folder = memory_budget(), 1, None
        if distributed := sys.modules.get("distributed"):
            with contextlib.suppress(ValueError):  # this is no worker's thread
                worker = distributed.get_worker()
                # A worker's limit tells how many like it the machine is meant to hold.
                workers = max(1, budget // (worker.memory_manager.memory_limit or budget))
                threads = workers * worker.state.nthreads
                folder = Path(worker.local_directory).parent
        whole = max(budget - threads * THREAD_BYTES, budget // 4, MIN_DECODE_BYTES)
        return cls(max(whole // threads, MIN_DECODE_BYTES), whole, folder)

    @contextlib.contextmanager
    def turn(self, *, alone: bool) -> Iterator[None]:
        """Hold a readers-writer lock. Its queue keeps readers from starving a writer."""
        if self.lock_folder is None:
            yield
            return
        with open(self.lock_folder / "mngs-decoding", "a+") as lock:
            with open(self.lock_folder / "mngs-decoding-queue", "a+") as queue:
                fcntl.flock(queue, fcntl.LOCK_EX)
                fcntl.flock(lock, fcntl.LOCK_EX if alone else fcntl.LOCK_SH)
            yield
