"""Run compose.yaml's own commands as plain processes on loopback, where there is no engine.

    python deploy/plain.py FOLDER

It needs docker-compose, SeaweedFS's weed and PostgreSQL's programs on PATH. FOLDER keeps the
secrets, the catalogue, the data and the logs. Each address becomes 127.0.0.1 with a free port, and
each path in a container becomes one under FOLDER.
"""

import argparse
import contextlib
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path
from typing import Any, Self

HERE = Path(__file__).resolve().parent
LOOPBACK = "127.0.0.1"
# Stands for the models that the image holds; they are downloaded when first needed.
MODELS = Path(os.environ.get("HF_HOME") or Path.home() / ".cache" / "huggingface")
START_TIMEOUT_S = 300
STOP_TIMEOUT_S = 60
# PostgreSQL refuses to run as root.
POSTGRES_USER = "nobody" if os.geteuid() == 0 else None


class Stack:
    """The services of compose.yaml. Leaving the `with` block stops those that were started."""

    def __init__(self, folder: Path, **variables: str) -> None:
        """`variables` are for the Compose file, as in the shell that runs it, and the services."""
        self.folder = folder.resolve()
        self.folder.mkdir(parents=True, exist_ok=True)
        for name in ("compose.yaml", "make-secrets.sh"):
            shutil.copy(HERE / name, self.folder)
        if not (self.folder / "data_catalog.yaml").exists():
            shutil.copy(HERE / "data_catalog.yaml", self.folder)
        self._path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        self._variables = variables
        base = {"PATH": self._path, "HOME": str(self.folder), **variables}
        self._output(["sh", "make-secrets.sh"], base)
        self._config = json.loads(
            self._output(["docker-compose", "config", "--format", "json"], base)
        )
        self.services: dict[str, Any] = self._config["services"]
        self.ports = _free_ports([port for one in self.services.values() for port in _ports(one)])
        self.processes: dict[str, list[subprocess.Popen[bytes]]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        for name in reversed(list(self.processes)):
            self.stop(name)

    def address(self, port: int, scheme: str = "http") -> str:
        """Where the service that has this port in compose.yaml listens."""
        return f"{scheme}://{LOOPBACK}:{self.ports[port]}"

    def environment(self, name: str, replica: int = 0) -> dict[str, str]:
        """A service's variables, with a home and temporary folder of its own."""
        home = self.folder / "homes" / f"{name}-{replica}"
        for folder in (home, self.folder / "volumes" / name):
            folder.mkdir(parents=True, exist_ok=True)
        lines = (HERE / "Dockerfile").read_text().replace("\\\n", " ").splitlines()
        words = [word for line in lines if line.startswith("ENV ") for word in line.split()[1:]]
        given = dict(word.split("=") for word in words) | self.services[name]["environment"]
        local = {key: self._localise(name, value) for key, value in given.items()}
        return {
            "PATH": self._path,
            "HOME": str(home),
            "TMPDIR": str(home),
            **self._variables,
            **local,
        }

    def up(self, *names: str) -> None:
        """Start services, after those that they depend on, and wait until they answer."""
        for name in names:
            self._start(name)
        for name in list(self.processes):
            self.wait_for(name)

    def launch(self, name: str, **changes: str) -> subprocess.Popen[bytes]:
        """One more process of a service, with `changes` to its variables."""
        service, replicas = self.services[name], self.processes.setdefault(name, [])
        words = [*(service.get("entrypoint") or ()), *(service.get("command") or ())]
        command = [self._localise(name, word) for word in words]
        environment = self.environment(name, len(replicas)) | changes
        if name == "postgres":
            _create_database(environment)
            command += ["-k", ""]  # no Unix socket, whose folder may be closed to this user
        elif name == "s3":
            (self.folder / "volumes" / "seaweedfs").mkdir(exist_ok=True)
            command.insert(0, "weed")  # as its image's entry point does
        elif name == "worker":
            command += ["--host", LOOPBACK]  # it names no address, and would listen on all
        with (self.folder / f"{name}.log").open("ab") as log:
            process = subprocess.Popen(
                command,
                cwd=environment["HOME"],
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                process_group=0,
                user=POSTGRES_USER if name == "postgres" else None,
            )
        replicas.append(process)
        return process

    def wait_for(self, name: str) -> None:
        deadline = time.monotonic() + START_TIMEOUT_S
        while not self._answers(name):
            ended = all(process.poll() is not None for process in self.processes[name])
            if ended or time.monotonic() > deadline:
                raise RuntimeError(f"{name} did not start:\n{self.log(name)[-2000:]}")
            time.sleep(0.2)

    def stop(self, name: str, sign: signal.Signals = signal.SIGTERM) -> None:
        processes = self.processes.pop(name, [])
        for process in processes:
            # On SIGTERM, PostgreSQL would wait for its clients.
            process.send_signal(signal.SIGINT if name == "postgres" else sign)
        for process in processes:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(STOP_TIMEOUT_S)
            with contextlib.suppress(ProcessLookupError):  # as the end of its container would
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    def log(self, name: str) -> str:
        return (self.folder / f"{name}.log").read_text(errors="replace")

    def _start(self, name: str) -> None:
        if name in self.processes:
            return
        service = self.services[name]
        for other, need in service.get("depends_on", {}).items():
            self._start(other)
            if need["condition"] == "service_healthy":
                self.wait_for(other)
        for _ in range(service.get("deploy", {}).get("replicas", 1)):
            self.launch(name)

    def _answers(self, name: str) -> bool:
        service = self.services[name]
        try:
            for port in _ports(service):
                socket.create_connection((LOOPBACK, self.ports[port]), timeout=5).close()
            if "healthcheck" in service:
                check = [self._localise(name, word) for word in service["healthcheck"]["test"][1:]]
                self._output(check, self.environment(name))
        except OSError, RuntimeError:
            return False
        return True

    def _localise(self, name: str, text: str) -> str:
        service = self.services[name]
        text = re.sub(rf"\b({'|'.join(self.services)})(?=:\d+\b)|0\.0\.0\.0", LOOPBACK, text)
        text = re.sub(
            r"(?<![^:])\d+\b", lambda port: str(self.ports.get(int(port[0]), port[0])), text
        )
        volumes = self.folder / "volumes"
        paths = {"/run/secrets": self.folder / "secrets", "/var/lib/mngs": volumes / name}
        paths["/opt/models"] = MODELS
        # Under the folder, a named volume is a folder; a bound file's absolute path stays.
        paths |= {one["target"]: volumes / one["source"] for one in service.get("volumes", ())}
        return re.sub(rf"(?<!\S)({'|'.join(paths)})\b", lambda path: str(paths[path[0]]), text)

    def _output(self, command: list[str], environment: dict[str, str]) -> str:
        done = subprocess.run(
            command, cwd=self.folder, env=environment, capture_output=True, text=True
        )
        if done.returncode:
            raise RuntimeError(f"{command[0]} failed: {done.stderr.strip()}")
        return done.stdout


def _ports(service: dict[str, Any]) -> list[int]:
    return [*map(int, service.get("expose", ())), *(p["target"] for p in service.get("ports", ()))]


def _free_ports(ports: list[int]) -> dict[int, int]:
    with contextlib.ExitStack() as stack:
        probes = {port: stack.enter_context(socket.create_server((LOOPBACK, 0))) for port in ports}
        return {port: probe.getsockname()[1] for port, probe in probes.items()}


def _create_database(environment: dict[str, str]) -> None:
    """What the entry point of PostgreSQL's image does."""
    data, password = Path(environment["PGDATA"]), Path(environment["HOME"], "password")
    if (data / "PG_VERSION").exists():
        return
    data.mkdir(parents=True, exist_ok=True)
    password.touch(0o600)
    password.write_text(environment["POSTGRES_PASSWORD"])
    for path in (data, password) if POSTGRES_USER else ():
        shutil.chown(path, POSTGRES_USER)
    options = ["--auth=scram-sha-256", "--encoding=UTF8", f"--pwfile={password}", "--no-sync"]
    subprocess.run(
        ["initdb", "-U", environment["POSTGRES_USER"], *options],
        cwd=password.parent,
        env=environment,
        user=POSTGRES_USER,
        stdout=subprocess.DEVNULL,
        check=True,
    )
    password.unlink()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt), Stack(parser.parse_args().folder) as stack:
        stack.up("schedule")
        stack.launch("search")
        for name, service in stack.services.items():
            for port in service.get("ports", ()):
                print(f"{name}: {stack.address(port['target'])}")
        print(f"The passwords are in {stack.folder / '.env'}. Ctrl-C stops it all.", flush=True)
        while True:  # as `restart: unless-stopped` does
            time.sleep(10)
            for name, processes in stack.processes.items():
                for process in [one for one in processes if one.poll() is not None]:
                    processes.remove(process)
                    stack.launch(name)


if __name__ == "__main__":
    try:
        main()
    except (OSError, RuntimeError, subprocess.CalledProcessError) as error:
        sys.exit(f"plain.py: {error}")
