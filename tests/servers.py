"""Watching real servers from a test."""

import contextlib
import random
import socket
import time

import httpx
import psutil


def free_port():
    """A port below those that the system hands out, so that it stays free until it is used."""
    while True:
        port = random.SystemRandom().randrange(20_000, 22_000)
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port


def eventually(look, timeout_s=300, explain=lambda: "it did not happen in time"):
    """The first true value of `look()`."""
    deadline = time.monotonic() + timeout_s
    while not (found := look()):
        assert time.monotonic() < deadline, explain()
        time.sleep(0.2)
    return found


def family(pid):
    process = psutil.Process(pid)
    return [process, *process.children(recursive=True)]


def alive(processes):
    found = []
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            found += [process] if process.status() != psutil.STATUS_ZOMBIE else []
    return found


def listening_hosts(processes):
    hosts = set()
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            hosts |= {one.laddr.ip for one in process.net_connections() if one.status == "LISTEN"}
    return hosts


class PrefectApi:
    """What a Prefect server has recorded, through its REST API alone."""

    def __init__(self, url, login):
        self.url, self.login = url, login

    def post(self, path, **body):
        auth = tuple(self.login.split(":", 1))

        def ask():
            url = f"{self.url}/{path}"
            answer = httpx.post(url, json=body, auth=auth, timeout=60, trust_env=False)
            return answer.status_code != 503 and answer  # its database is busy: ask again

        return eventually(ask).raise_for_status().json()

    def deployments(self, name):
        """By the name of their flow."""
        flows = {flow["id"]: flow["name"] for flow in self.post("flows/filter")}
        found = self.post("deployments/filter", deployments={"name": {"any_": [name]}})
        return {flows[deployment["flow_id"]]: deployment for deployment in found}

    def start(self, deployment):
        return self.post(f"deployments/{deployment['id']}/create_flow_run")

    def runs(self, deployment, *states):
        wanted = {"deployment_id": {"any_": [deployment["id"]]}}
        return self.post(
            "flow_runs/filter", flow_runs=wanted | {"state": {"type": {"any_": states}}}
        )

    def newest_run(self):
        started = {"start_time": {"is_null_": False}}
        return self.post("flow_runs/filter", flow_runs=started, sort="START_TIME_DESC", limit=1)[0]

    def state(self, run):
        return self.post("flow_runs/filter", flow_runs=_only(run))[0]["state_type"]

    def tasks(self, run, last):
        """By name, once the task `last` has ended: the server records them a moment later."""

        def look():
            found = {
                one["name"]: one for one in self.post("task_runs/filter", flow_runs=_only(run))
            }
            ended = all(one["state_type"] in ("COMPLETED", "FAILED") for one in found.values())
            return last in found and ended and found

        return eventually(look)

    def artifacts(self, run):
        return self.post("artifacts/filter", artifacts={"flow_run_id": {"any_": [run["id"]]}})

    def log(self, run):
        lines = self.post("logs/filter", logs={"flow_run_id": {"any_": [run["id"]]}})
        return "\n".join(line["message"] for line in lines)


def _only(run):
    return {"id": {"any_": [run["id"]]}}
