"""Make a failed or crashed run heard: by the index's record, and by the catalogue's webhook."""

import contextlib
import os
import re
from collections.abc import Callable
from datetime import timedelta
from typing import Any
from uuid import UUID

from prefect import State, get_client
from prefect.blocks.webhook import Webhook
from prefect.client.schemas.objects import FlowRun
from prefect.events.actions import CallWebhook
from prefect.events.schemas.automations import AutomationCore, EventTrigger, Posture
from prefect.exceptions import ObjectNotFound
from prefect.runtime import deployment as deployment_run
from pydantic import SecretStr

from mngs_core.catalog import Dataset, load_catalog
from mngs_core.errors import MngsError, UsageError
from mngs_core.store.outcomes import Kind, read_history, record_outcome
from mngs_core.store.storage import open_storage

# A Jinja template. Slack and its like show the key "text".
PAYLOAD = """{{ {
    "text": flow.name ~ "/" ~ deployment.name ~ " " ~ flow_run.state.name | lower ~ ": "
        ~ flow_run.state.message,
    "flow": flow.name,
    "dataset": deployment.name,
    "run": flow_run.name,
    "state": flow_run.state.name,
    "message": flow_run.state.message,
} | tojson }}"""


def failure_recorder(kind: Kind) -> Callable[[Any, FlowRun, State[Any]], None]:
    """Return a flow's hook for the failures that the run could not record, such as its death."""

    def record_failure(flow: Any, flow_run: FlowRun, state: State[Any]) -> None:
        with contextlib.suppress(MngsError):  # without its catalogue, the index is unknown
            catalog = load_catalog(flow_run.parameters["catalog"])
            storage = open_storage(catalog.dataset(flow_run.parameters["dataset"]).index)
            started = flow_run.start_time or state.timestamp
            outcomes = read_history(storage).outcomes
            if not any(
                one.kind == kind and one.error and one.finished > started for one in outcomes
            ):
                record_outcome(storage, kind, state.message or str(state.name))

    return record_failure


def webhook_address(entry: Dataset) -> str | None:
    """Return an entry's webhook, from the variable that it names if it is written as ``$NAME``."""
    if not (entry.webhook or "").startswith("$"):
        return entry.webhook
    address = os.environ.get(str(entry.webhook).strip("${}"), "").strip()
    if not re.fullmatch(r"https?://\S+", address):
        raise UsageError(f"the webhook {entry.webhook} must be set to an http(s):// address")
    return address


def set_webhook(deployment: UUID, address: str | None) -> None:
    """Have the server call an address when a run of this deployment fails or crashes, or stop it.

    The server calls, not the run, so a run that was killed is reported too.
    """
    name = f"mngs-webhook-{deployment}"
    with get_client(sync_client=True) as client:
        existing = client.read_automations_by_name(name)
        if address is None:
            for automation in existing:
                client.delete_automation(automation.id)
                with contextlib.suppress(ObjectNotFound, ValueError):
                    Webhook.delete(name, _sync=True)  # type: ignore[call-arg]
            return
        webhook = Webhook(url=SecretStr(address), headers={"Content-Type": "application/json"})  # type: ignore[arg-type]
        block: Any = webhook.save(name, overwrite=True, _sync=True)  # type: ignore[call-arg]
        trigger = EventTrigger(
            expect={"prefect.flow-run.Failed", "prefect.flow-run.Crashed"},
            match_related={"prefect.resource.id": f"prefect.deployment.{deployment}"},
            posture=Posture.Reactive,
            within=timedelta(0),
        )
        if not existing:  # it names the block, whose id stays when its address changes
            action = CallWebhook(block_document_id=block, payload=PAYLOAD)
            client.create_automation(AutomationCore(name=name, trigger=trigger, actions=[action]))


def keep_webhook(entry: Dataset) -> None:
    """Set the webhook from inside a deployment's run, since a work pool has no other moment."""
    if entry.webhook and deployment_run.id:
        set_webhook(UUID(deployment_run.id), webhook_address(entry))
