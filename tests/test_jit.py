import importlib
import os
import subprocess
import sys

import pytest
from numba.core.event import install_recorder

SOURCES = {
    "jit_sizes": "import numpy as np\nWIDTH = 1\nDEPTH = 2\nTABLE = np.array([3])\nSTEP = 4\n",
    "jit_parts": """
from jit_sizes import STEP
from mngs_core._jit import jit_routine

@jit_routine
def advance(x):
    return x + STEP + 5
""",
    "jit_kernel": """
import jit_sizes
from jit_parts import advance
from jit_sizes import TABLE, WIDTH
from mngs_core._jit import jit_entry

@jit_entry
def total(x):
    return advance(x) + WIDTH + jit_sizes.DEPTH + TABLE[0]
""",
}


@pytest.fixture
def package(tmp_path, monkeypatch):
    for name, source in SOURCES.items():
        (tmp_path / f"{name}.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    return tmp_path


def run_afresh():
    """Return the kernel's answer after a new import, and whether it was compiled."""
    try:
        with install_recorder("numba:compile") as recorder:
            return importlib.import_module("jit_kernel").total(0), bool(recorder.buffer)
    finally:
        for name in SOURCES:
            del sys.modules[name]


def test_a_cached_kernel_follows_constants_and_routines_from_other_modules(package):
    assert run_afresh() == (15, True)
    edits = [("jit_sizes", digit) for digit in "1234"] + [("jit_parts", "5")]
    for done, (name, digit) in enumerate(edits, 1):
        path = package / f"{name}.py"
        path.write_text(path.read_text().replace(digit, f"10{digit}", 1))
        assert run_afresh() == (15 + 100 * done, True)


def test_new_file_times_and_unrelated_edits_compile_nothing(package):
    run_afresh()
    (package / "jit_sizes.py").write_text(SOURCES["jit_sizes"] + "UNUSED = 7\n")
    os.utime(package / "jit_parts.py", (1, 1))
    assert run_afresh() == (15, False)


@pytest.mark.full
def test_of_processes_that_start_together_one_compiles(package):
    script = """
from numba.core.event import install_recorder
from jit_kernel import total
print(flush=True)
input()
with install_recorder("numba:compile") as recorder:
    print(total(0), bool(recorder.buffer))
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    command = [sys.executable, "-c", script]
    workers = [subprocess.Popen(command, cwd=package, **pipes) for _ in range(3)]
    for worker in workers:
        worker.stdout.readline()
    for worker in workers:
        worker.stdin.write("\n")
    answers = sorted(worker.communicate()[0].strip() for worker in workers)
    assert answers == ["15 False", "15 False", "15 True"]
