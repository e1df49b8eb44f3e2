"""compose.yaml's services as plain processes, shared by the tests of this folder."""

import os
import secrets
import shutil
import signal
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pytest

from benchmarks.relay import Relay
from deploy.plain import Stack
from tests.photos import write_photos
from tests.servers import PrefectApi, eventually

# The services run the same code as the tests.
VARIABLES = {"MNGS_VIEWS": "classic", "PYTHONPATH": os.environ.get("PYTHONPATH", "")}


def need(*programs):
    """Skip without these programs, except in CI, which must install them."""
    if missing := [name for name in programs if not shutil.which(name)]:
        (pytest.fail if os.getenv("CI") else pytest.skip)(f"not on PATH: {', '.join(missing)}")


@dataclass
class Site:
    stack: Stack
    from_workers: Relay
    """Between the workers and S3."""
    from_client: Relay
    """Between this process and S3."""
    to_scheduler: Relay

    @property
    def scheduler(self):
        return self.to_scheduler.address("tls")

    @property
    def prefect(self):
        self.stack.up("prefect")
        variables = self.stack.environment("schedule")
        return PrefectApi(variables["PREFECT_API_URL"], variables["PREFECT_API_AUTH_STRING"])

    def add_worker(self, **changes):
        return self.stack.launch("worker", AWS_ENDPOINT_URL=self.from_workers.address(), **changes)

    def wait_for_workers(self, count):
        from distributed import Client

        with Client(self.stack.address(8786, "tls"), set_as_default=False) as client:
            eventually(lambda: len(client.nthreads()) == count)

    def upload(self, folder, count, *, seed=0, prefix=None):
        """Write photos to `folder`, and copy it to S3."""
        from benchmarks.bucket import upload

        write_photos(folder, count, seed)
        return upload(self.stack, folder, prefix or f"photos-{secrets.token_hex(4)}")


@pytest.fixture(scope="package")
def running():
    need("docker-compose", "weed", "initdb", "openssl")
    with tempfile.TemporaryDirectory(prefix="mngs-stack-") as folder:
        os.chmod(folder, 0o711)  # under root, PostgreSQL runs as another user
        with (
            Stack(Path(folder), **VARIABLES) as stack,
            Relay(stack.ports[9000]) as from_workers,
            Relay(stack.ports[9000]) as from_client,
            Relay(stack.ports[8786]) as to_scheduler,
        ):
            site = Site(stack, from_workers, from_client, to_scheduler)
            stack.up("s3", "scheduler")
            site.add_worker()
            site.add_worker()
            yield site
            stack.stop("s3", signal.SIGKILL)  # it takes half a minute to stop by itself


@pytest.fixture
def site(running, monkeypatch, tmp_path):
    """The running services, with this process set up as a client of S3 and of two workers."""
    import dask
    import distributed  # noqa: F401  (its defaults give the settings their spelling)

    variables = running.stack.environment("schedule")
    variables["AWS_ENDPOINT_URL"] = running.from_client.address()
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name in [name for name in variables if name.startswith("AWS_")]:
        monkeypatch.setenv(name, variables[name])
    monkeypatch.setenv("MNGS_CACHE", str(tmp_path / "cache"))
    dask.config.update(dask.config.config, dask.config.collect_env(variables))
    try:
        running.to_scheduler.mend()
        running.wait_for_workers(2)
        yield running
    finally:
        dask.config.refresh()


@pytest.fixture
def index():
    return f"s3://mngs/indexes/{secrets.token_hex(4)}"
