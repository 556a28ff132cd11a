"""A2A, through the official client."""

import asyncio
import base64
import json

import pytest
from a2a.client import A2AClientError
from a2a.types import a2a_pb2 as a2a
from a2a.utils import errors
from google.protobuf.json_format import MessageToDict, ParseDict

from tests.agents.forms import PIXEL
from tests.support.a2a import a2a_client, asked, folded, message, replies, sent, started, state
from tests.support.access import SECRET, as_user
from tests.support.guarded import send
from tests.support.jsonrpc import rpc
from tests.support.processes import eventually
from tests.support.script import approve, call, gate, script, task, tokens
from tests.support.sdk import PROTOCOLS, sdk_for
from tests.support.webhooks import Receiver

YES = {"data": {"approved": True}}
SENDS = script(call("send", to="a"), "Sent")
HALVES = script(["Half ", gate("g"), "and whole"])


@pytest.fixture(params=[False, True], ids=["blocking", "streaming"])
async def either(request, served):
    async with a2a_client(served, streaming=request.param) as client:
        yield client


@pytest.fixture
async def client(served):
    async with a2a_client(served) as client:
        yield client


@pytest.fixture
async def streaming(served):
    async with a2a_client(served, edge=1, streaming=True) as client:
        yield client


def get(client, task, **options):
    return client.get_task(a2a.GetTaskRequest(id=task.id, **options))


async def test_the_card_is_at_each_path_and_has_only_fields_of_the_specification(served):
    async with sdk_for(served) as sdk:
        assistant_id = (await sdk.assistants.get("deep"))["assistant_id"]
    for path in (
        "/a2a/{}/.well-known/agent-card.json",
        "/.well-known/agent-card.json?assistant_id={}",
    ):
        for name in ("deep", assistant_id):
            card = ParseDict((await send(served, "GET", path.format(name))).body, a2a.AgentCard())
            assert (card.name, card.description) == ("deep", "Does deep work.")
            assert card.supported_interfaces[0].url == f"{served.edges[0].url}/a2a/{name}"
    proxy = {"X-Forwarded-Proto": "https", "X-Forwarded-Host": "agents.example"}
    card = (await send(served, "GET", "/a2a/deep/.well-known/agent-card.json", **proxy)).body
    assert card["supportedInterfaces"][0]["url"] == "https://agents.example/a2a/deep"


async def test_a_context_is_a_thread_and_replies_and_files_are_artifacts(either, served):
    writes = call("write_file", file_path="/notes/a.md", content="# Kept")
    first = await sent(either, script(["Looking", writes], task("Inner"), "Done"))
    assert (state(first), replies(first)) == ("COMPLETED", ["Looking", "Done"])
    [file] = first.artifacts[-1].parts
    assert (file.raw, file.filename, file.media_type) == (b"# Kept", "a.md", "text/markdown")
    second = await sent(either, script("Again"), contextId=first.context_id, messageId="mine")
    assert [artifact.name for artifact in second.artifacts] == ["reply"]
    thread = served.thread(id=first.context_id)
    assert "Done" in thread.model_saw() and len((await thread.get())["runs"]) == 2
    history = (await get(either, second)).history
    assert [(m.role, m.parts[0].text) for m in history][1:] == [(a2a.ROLE_AGENT, "Again")]
    assert history[0].message_id == "mine"
    assert not (await get(either, second, history_length=0)).history
    assert replies(await get(either, first)) == ["Looking", "Done"]


async def test_files_and_data_reach_the_model(client, served):
    image = {"raw": PIXEL, "filename": "dot.png"}
    done = await sent(client, "Look", image, {"data": {"order": 5}})
    text, picture, data = served.thread(id=done.context_id).model_saw()[0]
    assert (text["text"], picture["base64"], data["text"]) == ("Look", PIXEL, '{"order":5}')
    assert done.history[0].parts[1].raw == base64.b64decode(PIXEL)


async def test_a_graph_without_messages_takes_and_gives_data_and_shows_nothing_private(served):
    async with a2a_client(served, "lookup") as client:
        done = await sent(client, {"data": {"address": {"city": "Oslo"}, "number": 3}})
        assert MessageToDict(done.artifacts[0].parts[0].data) == {"answer": "3 in Oslo"}
        assert "PRIVATE" not in str(done)
        with pytest.raises(errors.ContentTypeNotSupportedError, match="address, number"):
            await sent(client, {"data": {"secret": "mine"}})
        with pytest.raises(errors.InvalidParamsError, match="number"):
            await sent(client, {"data": {"number": "three"}})


async def test_text_that_the_graph_changes_is_corrected(served):
    async with a2a_client(served, "correcting", streaming=True) as client:
        assert replies(await sent(client, script("The pin is 1234"))) == ["The pin is *"]


async def test_an_answer_continues_the_same_task(either, served):
    waiting = await sent(
        either, script(call("send", to="a"), call("ask", questions=["Who?"]), "Done")
    )
    ledger = served.thread(id=waiting.context_id).ledger
    assert state(waiting) == "INPUT_REQUIRED" and "send" in waiting.status.message.parts[0].text
    for wrong in (
        "yes",
        {"data": {"approved": "yes"}},
        {"data": {"interruptId": "x", "payload": 1}},
    ):
        with pytest.raises(errors.InvalidParamsError):
            await sent(either, wrong, taskId=waiting.id)
    assert not ledger.read("send")
    for _ in range(2):  # A repeat does not answer the next question.
        again = await sent(either, YES, taskId=waiting.id, messageId="once")
        assert (again.id, asked(again)[0]["message"]) == (waiting.id, "Who?")
    done = await sent(either, "Ann", taskId=waiting.id)
    assert (done.id, state(done), replies(done)) == (waiting.id, "COMPLETED", ["Done"])
    assert len(ledger.read("send")) == 1 and ledger.read("answered")[0]["answers"] == ["Ann"]
    with pytest.raises(errors.UnsupportedOperationError, match="has ended"):
        await sent(either, YES, taskId=waiting.id)


async def test_several_approvals_are_answered_by_their_ids(client, served):
    waiting = await sent(client, script([call("send", to="a"), call("send", to="b")], "Done"))
    with pytest.raises(errors.InvalidParamsError, match="2 interrupts"):
        await sent(client, YES, taskId=waiting.id)
    answers = [
        {"data": {"interruptId": interrupt["id"], "payload": {"approved": approved}}}
        for interrupt, approved in zip(asked(waiting), (False, True), strict=True)
    ]
    assert state(await sent(client, *answers, taskId=waiting.id)) == "COMPLETED"
    assert [e["to"] for e in served.thread(id=waiting.context_id).ledger.read("send")] == ["b"]


async def test_an_approval_can_be_asked_by_one_protocol_and_answered_by_another(client, served):
    waiting = await sent(client, SENDS)
    await served.thread(id=waiting.context_id).run(resume=[approve(asked(waiting)[0])])
    assert replies(await get(client, waiting)) == ["Sent"]

    thread = served.thread()
    await thread.run(SENDS, runId="a:run/id")
    [listed] = (await client.list_tasks(a2a.ListTasksRequest(context_id=thread.id))).tasks
    assert replies(await sent(client, YES, taskId=listed.id)) == ["Sent"]


async def test_a_repeated_message_starts_nothing(client, served):
    text = script(call("echo", text=str(id(client))))
    first, second = [await sent(client, text, messageId="same") for _ in range(2)]
    assert first.id == second.id
    assert len(served.thread(id=first.context_id).ledger.read("echo")) == 1
    other = await sent(client, script("Other"), messageId="same", contextId=first.context_id)
    assert replies(other) == ["Other"] and replies(await get(client, first)) == ["ok"]


async def test_a_failure_says_why_and_hides_the_exception(either):
    failed = await sent(either, script({"fail": "SECRET"}))
    assert state(failed) == "FAILED" and "SECRET" not in str(failed.status)
    assert MessageToDict(failed.status.message.parts[1].data) == {"code": "agent_error"}


async def test_a_running_task_is_read_rejoined_and_cancelled(client, streaming, served):
    running = await started(client, HALVES)
    await served.thread(id=running.context_id).at_gate("g")

    async def has_half():
        return replies(await get(client, running)) == ["Half "]

    await eventually(has_half)
    responses = streaming.subscribe(a2a.SubscribeToTaskRequest(id=running.id))
    assert state((await anext(responses)).task) == "WORKING"
    cancelled = await client.cancel_task(a2a.CancelTaskRequest(id=running.id))
    assert (state(cancelled), replies(cancelled)) == ("CANCELED", ["Half "])
    assert state([response async for response in responses][-1].status_update) == "CANCELED"
    with pytest.raises(errors.UnsupportedOperationError):
        await folded(streaming.subscribe(a2a.SubscribeToTaskRequest(id=running.id)))
    done = await sent(client, "hi", contextId=running.context_id)
    with pytest.raises(errors.TaskNotCancelableError):
        await client.cancel_task(a2a.CancelTaskRequest(id=done.id))


@pytest.mark.parametrize(
    "step", [call("send", to="a"), task(call("send", to="a")), call("ask_age")]
)
async def test_cancelling_a_task_that_waits_calls_no_model_and_empties_the_inbox(
    client, served, step
):
    waiting = await sent(client, script(step, "Goes on"))
    thread = served.thread(id=waiting.context_id)
    calls = len(thread.ledger.read("model"))
    assert state(await client.cancel_task(a2a.CancelTaskRequest(id=waiting.id))) == "CANCELED"
    assert not (await thread.get())["interrupts"] and not thread.ledger.read("send")
    assert len(thread.ledger.read("model")) == calls
    assert replies(await sent(client, script("Next"), contextId=thread.id)) == ["Next"]


async def test_tasks_are_listed_newest_first_by_state_and_time(quick):
    await quick.start(edge=(*PROTOCOLS, "--jwt-secret", SECRET))
    async with a2a_client(as_user(quick, "ann")) as ann, a2a_client(as_user(quick, "bob")) as bob:
        await sent(bob, "hi")
        answered = await sent(ann, SENDS, contextId="one")
        tasks = [await sent(ann, text, contextId="two") for text in ("hi", script({"fail": "x"}))]
        tasks.append(await sent(ann, YES, taskId=answered.id))
        tasks.append(await sent(ann, SENDS, contextId="one"))
        tasks.append(await started(ann, HALVES, contextId="three"))
        tasks.append(await started(ann, "hi", contextId="three"))
        await quick.thread(id="three").at_gate("g")

        async def listed(**filters):
            found, token = [], ""
            while True:
                page = await ann.list_tasks(
                    a2a.ListTasksRequest(page_size=2, page_token=token, **filters)
                )
                found += [task.id for task in page.tasks]
                if not (token := page.next_page_token):
                    assert page.total_size == len(found)
                    return found[::-1]

        ids = [task.id for task in tasks]
        assert await listed() == ids
        assert await listed(context_id="one") == ids[2:4]
        assert await listed(status_timestamp_after=tasks[2].status.timestamp) == ids[2:]
        for name, expected in {
            "COMPLETED": [ids[0], ids[2]], "FAILED": [ids[1]], "INPUT_REQUIRED": [ids[3]],
            "WORKING": [ids[4]], "SUBMITTED": [ids[5]], "REJECTED": [],
        }.items():  # fmt: skip
            assert await listed(status=f"TASK_STATE_{name}") == expected
        with pytest.raises(errors.TaskNotFoundError):
            await get(bob, answered)
        await as_user(quick, "ann").thread(id="one").delete()
        assert await listed() == [*ids[:2], *ids[4:]]


async def test_push_notifications_follow_a_task_whoever_answers_it(client, served):
    async with Receiver(500) as receiver, Receiver() as removed, Receiver() as late:
        login = {"scheme": "Bearer", "credentials": "theirs"}
        config = {"url": receiver.url, "token": "mark", "authentication": login}
        waiting = await started(client, SENDS, configuration={"taskPushNotificationConfig": config})
        *_, body = await receiver.bodies(2)
        told = ParseDict(body, a2a.StreamResponse()).task
        assert state(told) == "INPUT_REQUIRED"
        headers = receiver.got[-1][1]
        assert (headers["X-A2A-Notification-Token"], headers["Authorization"]) == (
            "mark",
            "Bearer theirs",
        )

        other = a2a.TaskPushNotificationConfig(task_id=waiting.id, id="other", url=removed.url)
        assert await client.create_task_push_notification_config(other) == other
        await removed.bodies(1)
        named = {"task_id": waiting.id, "id": "other"}
        getting = a2a.GetTaskPushNotificationConfigRequest(**named)
        assert await client.get_task_push_notification_config(getting) == other
        await client.delete_task_push_notification_config(
            a2a.DeleteTaskPushNotificationConfigRequest(**named)
        )
        listing = a2a.ListTaskPushNotificationConfigsRequest(task_id=waiting.id)
        [kept] = (await client.list_task_push_notification_configs(listing)).configs
        assert kept.url == receiver.url and "theirs" not in str(kept)

        await served.thread(id=waiting.context_id).run(resume=[approve(asked(told)[0])])
        assert replies(ParseDict((await receiver.bodies(3))[-1], a2a.StreamResponse()).task) == [
            "Sent"
        ]
        next_config = {"taskPushNotificationConfig": {"url": late.url}}
        await sent(client, "hi", contextId=waiting.context_id, configuration=next_config)
        await late.bodies(1)
        assert (len(receiver.got), len(removed.got)) == (3, 1)


async def test_an_assistant_and_open_keys_give_the_context(served):
    text = script(call("context"))
    async with sdk_for(served) as sdk:
        assistant = await sdk.assistants.create("typed_context", context={"region": "east"})
    for name, metadata, region in (
        (assistant["assistant_id"], None, "east"),
        ("typed_context", {"context": {"region": "west"}}, "west"),
    ):
        async with a2a_client(served, name) as client:
            done = await sent(client, text, metadata=metadata, messageId="the same for both")
        assert region in served.thread(id=done.context_id).model_saw()[-1]


def _sending(**fields):
    return {"message": {"messageId": "m", "role": "ROLE_USER", "parts": [{"text": "hi"}], **fields}}


def _pushing(**config):
    return _sending() | {"configuration": {"taskPushNotificationConfig": config}}


@pytest.mark.parametrize(
    ("body", "code", "cause"),
    [
        ("{", -32700, "JSON"),
        ([rpc("GetTask")], -32600, "one JSON-RPC"),
        ({"jsonrpc": "2.0", "method": "GetTask"}, -32600, "`id`"),
        (rpc("Fly"), -32601, "Fly"),
        (rpc("message/send"), -32009, "SendMessage"),
        (rpc("GetExtendedAgentCard"), -32004, "card"),
        (rpc("GetTask"), -32602, "id"),
        (rpc("GetTask", id="none"), -32001, "none"),
        (rpc("GetTask", id="a:b", historyLength=-1), -32602, "historyLength"),
        (rpc("CancelTask", id="a:b"), -32001, "a:b"),
        (rpc("ListTasks", owner="x"), -32602, "owner"),
        (rpc("ListTasks", status="WORKING"), -32602, "WORKING"),
        (rpc("ListTasks", pageSize=101), -32602, "pageSize"),
        (rpc("ListTasks", pageToken="x"), -32602, "pageToken"),
        (rpc("SendMessage"), -32602, "message"),
        (rpc("SendMessage", **_sending(parts=[])), -32602, "parts"),
        (rpc("SendMessage", **_sending(parts=[{}])), -32602, "text"),
        (rpc("SendMessage", **_sending(parts="hi")), -32602, "parts"),
        (rpc("SendMessage", **_sending(parts=[{"raw": "AAAA"}])), -32602, "mediaType"),
        (rpc("SendMessage", **_sending(role="ROLE_AGENT")), -32602, "ROLE_USER"),
        (rpc("SendMessage", **_sending(taskId="a:b")), -32001, "a:b"),
        (rpc("SendMessage", **_sending(contextId="x" * 300)), -32602, "contextId"),
        (rpc("SendMessage", **_pushing(url="ftp://x")), -32602, "url"),
        (rpc("SendMessage", **_pushing(url="http://127.0.0.1:9", token="a\r\nb")), -32602, "token"),
    ],
)
async def test_bad_input_gets_the_error_of_the_protocol(served, body, code, cause):
    data = body if isinstance(body, str) else json.dumps(body)
    answer = (await served.request("POST", f"{served.edges[0].url}/a2a/deep", data=data)).body
    assert answer["error"]["code"] == code and cause in answer["error"]["message"], answer
    assert answer["id"] == (body.get("id") if isinstance(body, dict) else None)


async def test_a_task_outlives_its_edge_and_its_worker(quick):
    await quick.start(edges=2, workers=2, edge=PROTOCOLS, worker=("--lease", 1))
    text = script(call("echo", text="a"), ["Half ", gate("g"), tokens(2000)])
    async with (
        a2a_client(quick, streaming=True) as first,
        a2a_client(quick, edge=1, streaming=True) as second,
    ):
        responses = first.send_message(message(text))
        running = (await anext(responses)).task
        thread = quick.thread(id=running.context_id)
        at_gate = await thread.at_gate("g")
        quick.edges[0].kill()
        with pytest.raises(A2AClientError):
            [response async for response in responses]
        again = asyncio.create_task(
            folded(second.subscribe(a2a.SubscribeToTaskRequest(id=running.id)))
        )
        quick.worker_of(at_gate).kill()
        await thread.at_gate("g", count=2)
        thread.ledger.open("g")
        expected = ["Half " + "".join(f"{n} " for n in range(2000))]
        assert replies(await again) == replies(await get(second, running)) == expected
    assert len(thread.ledger.read("echo")) == 1


async def test_only_an_approver_approves_and_the_limits_apply(quick):
    flags = ("--jwt-secret", SECRET, "--needs-approver", "send", "--daily-tokens", 20)
    await quick.start(edge=(*PROTOCOLS, *flags))
    boss = as_user(quick, "boss", scope="runwire:approve")
    async with a2a_client(as_user(quick, "ann")) as ann, a2a_client(boss) as approver:
        waiting = await sent(ann, script(call("send", to="a"), "Sent"))
        with pytest.raises(errors.InvalidRequestError, match="needs-approver"):
            await sent(ann, YES, taskId=waiting.id)
        listing = a2a.ListTaskPushNotificationConfigsRequest(task_id=waiting.id)
        with pytest.raises(errors.InvalidRequestError, match="An approver can only"):
            await approver.list_task_push_notification_configs(listing)
        await sent(approver, YES, taskId=waiting.id)
        assert len(quick.thread(id=waiting.context_id).ledger.read("send")) == 1
        with pytest.raises(errors.InvalidRequestError, match="daily-tokens"):
            await sent(ann, "more")
