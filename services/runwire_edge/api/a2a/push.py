"""Push notifications. Each config is a webhook of the task's chain, under the edge's rules."""

import re
import time

import msgspec
from a2a.types import a2a_pb2 as a2a
from a2a.utils.errors import PushNotificationNotSupportedError, TaskNotFoundError
from aiohttp import web
from msgspec.structs import replace

from runwire.core.chains import Chain
from runwire.core.records import WebhookSet
from runwire.core.thread import Thread
from runwire.errors import quote
from runwire.storage.catalog.agents import AgentInfo
from runwire_edge.access.permissions import Permission
from runwire_edge.api.a2a.call import Call
from runwire_edge.api.a2a.tasks import TaskId, task_of
from runwire_edge.api.a2a.wire import as_json, error, parse
from runwire_edge.api.agui.opening import thread_of
from runwire_edge.api.chains.calling import derived_id
from runwire_edge.api.http.jsonrpc import Json, invalid_params, result_response
from runwire_edge.api.http.params import EDGE, checked_id
from runwire_edge.threads.annotating import set_webhook

_FITS_A_HEADER = re.compile(r"[ -~]{0,4096}")


def webhook_of(call: Call, config: a2a.TaskPushNotificationConfig) -> WebhookSet:
    """The record for a config. Its `run` is yet to be set."""
    rules, login = call.request.app[EDGE].guards.webhook_rules, config.authentication
    if rules.disabled:
        raise error(PushNotificationNotSupportedError, "The project has `http.disable_webhooks`.")
    if problem := rules.problem_with(config.url):
        raise invalid_params(f"The `url` for push notifications is refused. {problem}")
    if not all(map(_FITS_A_HEADER.fullmatch, (config.token, login.scheme, login.credentials))):
        raise invalid_params("`token` and `authentication` take up to 4096 ASCII characters.")
    if bool(login.scheme) != bool(login.credentials):
        raise invalid_params("`authentication` needs both a `scheme` and `credentials`.")
    return WebhookSet(
        run="",
        at=time.time(),
        id=checked_id(call.request, "id", config.id or derived_id(config.url)),
        url=config.url,
        token=config.token,
        scheme=login.scheme,
        credentials=login.credentials,
    )


async def store(call: Call, task_id: TaskId, webhook: WebhookSet) -> None:
    """The project's handlers see this as an update of the thread, with the address as `webhook`."""
    ids = call.agent.name, task_id.thread_id
    value: Json = {"metadata": {}, "webhook": webhook.url}
    async with thread_of(call.request, Permission.UPDATE_THREAD, value, ids) as access:
        await set_webhook(access, replace(webhook, run=task_id.run_id))


async def create_config(call: Call) -> web.Response:
    config = parse(call.params, a2a.TaskPushNotificationConfig)
    webhook = webhook_of(call, config)
    async with call.task(config.task_id) as (_, chain):
        await store(call, TaskId.of(chain), webhook)
    return call.respond(_config_of(TaskId.of(chain), webhook))


async def get_config(call: Call) -> web.Response:
    sent = parse(call.params, a2a.GetTaskPushNotificationConfigRequest)
    for config in await _configs(call, sent.task_id):
        if config.id == sent.id:
            return call.respond(config)
    raise error(TaskNotFoundError, f"The task has no push notification config {quote(sent.id)}.")


async def list_configs(call: Call) -> web.Response:
    """A task has few, so there is only one page."""
    sent = parse(call.params, a2a.ListTaskPushNotificationConfigsRequest)
    configs = await _configs(call, sent.task_id)
    return call.respond(a2a.ListTaskPushNotificationConfigsResponse(configs=configs))


async def delete_config(call: Call) -> web.Response:
    sent = parse(call.params, a2a.DeleteTaskPushNotificationConfigRequest)
    removal = WebhookSet(run="", at=time.time(), id=checked_id(call.request, "id", sent.id))
    async with call.task(sent.task_id) as (_, chain):
        await store(call, TaskId.of(chain), removal)
    return result_response(call.id, {})


def notification(
    agent: AgentInfo, thread: Thread, webhook: WebhookSet
) -> tuple[bytes, dict[str, str]]:
    """The body and the headers. The task is as it is now, so a late delivery is never stale."""
    task = task_of(agent, Chain.starting_with(thread, thread.by_id[webhook.run]), 0)
    headers = {"X-A2A-Notification-Token": webhook.token} if webhook.token else {}
    if webhook.scheme:
        headers["Authorization"] = f"{webhook.scheme} {webhook.credentials}"
    return msgspec.json.encode(as_json(a2a.StreamResponse(task=task))), headers


async def _configs(call: Call, task: str) -> list[a2a.TaskPushNotificationConfig]:
    async with call.task(task) as (access, chain):
        webhooks = access.own_thread().webhooks.get(chain.runs[0].id, {})
    return [_config_of(TaskId.of(chain), webhook) for webhook in webhooks.values()]


def _config_of(task_id: TaskId, webhook: WebhookSet) -> a2a.TaskPushNotificationConfig:
    """Like a password, its credentials are not shown again."""
    login = a2a.AuthenticationInfo(scheme=webhook.scheme) if webhook.scheme else None
    return a2a.TaskPushNotificationConfig(
        id=webhook.id,
        task_id=str(task_id),
        url=webhook.url,
        token=webhook.token,
        authentication=login,
    )
