"""Serving the catalogue's schedules: an update and a maintenance deployment for each data set."""

import asyncio
import contextlib
import os
import secrets
import signal
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from prefect import Flow, get_client
from prefect.client.schemas.filters import FlowRunFilter
from prefect.client.schemas.objects import ConcurrencyLimitConfig, ConcurrencyLimitStrategy
from prefect.deployments.runner import EntrypointType
from prefect.runner import Runner
from prefect.settings import get_current_settings
from prefect.states import Crashed

from mngs_core.catalog import Catalog, Schedule
from mngs_core.errors import UsageError
from mngs_core.pipeline.request import Request
from mngs_flows.alerts import set_webhook, webhook_address
from mngs_flows.indexing import update_dataset
from mngs_flows.maintenance import maintain_dataset
from mngs_flows.session import own_server, reachable_server, server_address
from mngs_flows.timing import as_prefect, cron_times

Say = Callable[[str], None]

LOGIN_FILE = "mngs-login"
POLL_EVERY_S = 3
# A run that finds the last one still at work is dropped: the next will see the same files.
ONE_AT_A_TIME = ConcurrencyLimitConfig(
    limit=1, collision_strategy=ConcurrencyLimitStrategy.CANCEL_NEW
)


@dataclass(frozen=True)
class Plan:
    """One deployment."""

    flow: Flow[Any, Any]
    dataset: str
    schedule: Schedule
    parameters: dict[str, Any]
    webhook: str | None

    def __str__(self) -> str:
        when = self.schedule
        rhythm = f"every {when.interval}"
        if when.cron:
            [first] = cron_times(when, 1)
            rhythm = f"at {when.cron} ({when.timezone or 'UTC'}), next on {first:%a %Y-%m-%d %H:%M}"
        return f"{self.flow.name}/{self.dataset} {rhythm}"


def plan_deployments(
    catalog: Catalog,
    names: Sequence[str],
    maintenance: str | None,
    dashboard_port: int,
    **cluster: Any,
) -> list[Plan]:
    """For the named data sets, or all that have a schedule. `maintenance` is a cron line."""
    names = names or [name for name, entry in catalog.datasets.items() if entry.schedule]
    if not names:
        raise UsageError(
            f"no data set in {catalog.path} has a schedule: add one, as in "
            "`schedule: {interval: 1h}`"
        )
    plans = []
    for name in dict.fromkeys(names):
        entry = catalog.dataset(name)
        if entry.schedule is None:
            raise UsageError(f"the data set {name!r} has no schedule in {catalog.path}")
        Request.for_dataset(entry, **cluster)  # what can never run is refused now
        which = {"dataset": name, "catalog": str(catalog.path)}
        webhook, where = webhook_address(entry), cluster | {"dashboard_port": dashboard_port}
        plans.append(Plan(update_dataset, name, entry.schedule, which | where, webhook))
        if maintenance:
            when = Schedule(cron=maintenance, timezone=entry.schedule.timezone)
            plans.append(Plan(maintain_dataset, name, when, which, webhook))
    for plan in plans:
        if plan.schedule.cron:
            cron_times(plan.schedule, 1)
    return plans


def serve(plans: Sequence[Plan], say: Say, *, port: int, now: bool = False) -> None:
    """Run the plans until SIGTERM or Ctrl-C. `now` starts each update at once as well."""
    own = not get_current_settings().api.url
    with contextlib.ExitStack() as stack:
        if own:
            say("Starting a Prefect server")
            os.environ.pop("PREFECT_API_URL", None)  # if set but empty, it would reach the runs
            stack.enter_context(own_server(_login(say), port=port, lasting=True))
        stack.enter_context(reachable_server())
        say(f"Prefect: {server_address().removesuffix('/api')}")
        asyncio.run(_serve(plans, say, own=own, now=now))


async def _serve(plans: Sequence[Plan], say: Say, *, own: bool, now: bool) -> None:
    runner = Runner("mngs", query_seconds=POLL_EVERY_S, prefetch_seconds=POLL_EVERY_S)
    for plan in plans:
        deployment = await runner.aadd_flow(
            plan.flow,
            plan.dataset,
            schedule=as_prefect(plan.schedule),
            parameters=plan.parameters,
            concurrency_limit=ONE_AT_A_TIME,
            entrypoint_type=EntrypointType.MODULE_PATH,
        )
        await asyncio.to_thread(set_webhook, deployment, plan.webhook)
        if own:
            await _mark_crashed(plan.flow, deployment)
        if now and plan.flow is update_dataset:
            async with get_client() as client:
                await client.create_flow_run_from_deployment(deployment)
        say(f"Serving {plan}")
    signal.signal(signal.SIGINT, runner.handle_sigterm)
    await runner.start()


async def _mark_crashed(flow: Flow[Any, Any], deployment: UUID) -> None:
    """Runs that were killed together with the last server still hold the deployment's one slot."""
    unfinished = FlowRunFilter.model_validate(
        {
            "deployment_id": {"any_": [deployment]},
            "state": {"type": {"any_": ["PENDING", "RUNNING", "CANCELLING"]}},
        }
    )
    async with get_client() as client:
        for run in await client.read_flow_runs(flow_run_filter=unfinished):
            state: Any = Crashed(message="`mngs schedule` was killed during this run")
            await client.set_flow_run_state(run.id, state)
            for hook in flow.on_crashed_hooks:
                hook(flow, run, state)


def _login(say: Say) -> str:
    """The configured login, or one that is made once and kept where only this user reads it."""
    settings = get_current_settings()
    if settings.api.auth_string:
        return settings.api.auth_string.get_secret_value()
    settings.home.mkdir(mode=0o700, parents=True, exist_ok=True)
    path = settings.home / LOGIN_FILE
    with open(path, "a+", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.seek(0)
        login = file.read().strip()
        if not login:
            print(login := f"mngs:{secrets.token_urlsafe()}", file=file)
    say(f"Its login is in {path}")
    return login
