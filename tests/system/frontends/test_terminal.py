"""The terminal client, in a pipe and on a real pseudo-terminal."""

import asyncio
import json
import os
import pty
import re
import signal
import sys
import termios
from contextlib import suppress

import pytest

from tests.support.processes import clean_env, eventually, free_port
from tests.support.script import call, gate, script, task

NASTY = "a\x1b]0;title\x07b\x9b2Jc\x08\u202ed"
TODOS = [{"content": "First job", "status": "completed"}]


async def start(thread, *arguments, **pipes):
    return await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "runwire_cli", *arguments),
        env=clean_env(RUNWIRE_URL=thread.stack.edges[0].url, TERM="xterm", COLUMNS="100"),
        **(pipes or {"stdin": -1, "stdout": -1, "stderr": -1}),
    )


async def piped(thread, *arguments, given=b""):
    process = await start(thread, *arguments)
    out, err = await process.communicate(given)
    return process.returncode, out.decode(), err.decode()


def run(thread, *rest):
    return ("run", thread.agent, "--thread", thread.id, *rest)


class Terminal:
    def __init__(self, thread, *arguments):
        self._command, self.raw = (thread, *arguments), b""

    async def __aenter__(self):
        self._ours, theirs = pty.openpty()
        termios.tcsetwinsize(theirs, (40, 100))
        self.process = await start(*self._command, stdin=theirs, stdout=theirs, stderr=theirs)
        os.close(theirs)
        asyncio.get_running_loop().add_reader(self._ours, self._read)
        return self

    async def __aexit__(self, *error):
        asyncio.get_running_loop().remove_reader(self._ours)
        with suppress(ProcessLookupError):
            self.process.kill()
        await self.process.wait()
        os.close(self._ours)
        print(self.text[-3000:])

    def _read(self):
        with suppress(OSError):
            self.raw += os.read(self._ours, 1 << 16)

    @property
    def text(self):
        return re.sub(r"\x1b\[[0-9;?]*[A-Za-z]", "", self.raw.decode(errors="replace"))

    async def shows(self, *texts):
        await eventually(lambda: all(text in self.text for text in texts))

    def type(self, line):
        os.write(self._ours, line.encode() + b"\n")


async def test_a_pipe_gets_plain_text_and_a_thread_goes_on(thread):
    work = script([{"think": "hidden"}, "One.", task("aside")], "Two.")
    assert (await piped(thread, *run(thread, work)))[:2] == (0, "One.\nTwo.\n")
    code, out, err = await piped(thread, *run(thread, "-"), given="blåbær\n".encode())
    assert (code, out, thread.model_saw()[-1]) == (0, "ok\n", "blåbær\n")
    assert f"--thread {thread.id}" in err
    _, history, _ = await piped(thread, "watch", "deep", thread.id, "--no-follow")
    assert history.splitlines()[1:] == ["One.", "Two.", "> blåbær", "", "ok"]


async def test_json_lines_are_exact_and_inert(thread):
    code, out, _ = await piped(thread, *run(thread, script(NASTY), "--json"))
    events = list(map(json.loads, out.splitlines()))
    assert (code, events[0]["type"], events[-1]["type"]) == (0, "RUN_STARTED", "RUN_FINISHED")
    assert "".join(e["delta"] for e in events if e["type"] == "TEXT_MESSAGE_CONTENT") == NASTY
    assert out.replace("\n", "").isprintable()


async def test_exit_codes_and_answers_by_id(thread):
    code, _, err = await piped(thread, *run(thread, script(call("explode"))))
    assert code == 1 and "agent_error" in err
    code, _, err = await piped(thread, *run(thread, script(call("send", to="a"), "Sent.")))
    [interrupt] = (await thread.get())["interrupts"]
    assert code == 3 and f'Allow send {{"to":"a"}}? ({interrupt["id"]})' in err
    code, _, err = await piped(thread, *run(thread, "--approve", "other"))
    assert code == 3 and "has no answer" in err and thread.ledger.read("send") == []
    assert (await piped(thread, *run(thread, "--approve", interrupt["id"])))[:2] == (0, "Sent.\n")


@pytest.mark.parametrize("how", ["ctrl-c", "abort"])
async def test_a_run_is_stopped(thread, how):
    process = await start(thread, *run(thread, script(["half", call("wait", gate="g")])))
    await thread.at_gate("g")
    if how == "abort":
        assert (await piped(thread, "abort", "deep", thread.id))[1].endswith(": cancelled\n")
    else:
        process.send_signal(signal.SIGINT)
    out, _ = await process.communicate()
    assert (process.returncode, out) == (130, b"half\n")
    assert (await thread.get())["runs"][0]["status"] == "cancelled"


async def test_threads_and_mistakes(stack):
    thread = stack.thread("plain", id="odd\x1b id")
    await thread.run("A title\n" + NASTY)
    _, out, _ = await piped(thread, "threads", "plain")
    assert out.startswith("plain\todd\ufffd id\tsuccess\t") and "\x1b" not in out
    _, out, _ = await piped(thread, "threads", "--json")
    assert thread.id in [json.loads(line)["threadId"] for line in out.splitlines()]
    for arguments, status, cause in (
        (("run", "nobody", "hi"), 1, "No worker has ever served"),
        (("watch", "deep", "typo"), 1, "has no thread"),
        (("threads", "--url", f"http://127.0.0.1:{free_port()}"), 1, "Cannot reach an edge"),
        (("threads", "--url", "nats://127.0.0.1:1"), 2, "not the URL of an edge"),
        (("run", "deep"), 2, "Give a PROMPT"),
    ):
        code, _, err = await piped(thread, *arguments)
        assert code == status and cause in err and "Traceback" not in err


async def test_a_terminal_draws_live_and_asks(thread):
    work = script(
        [{"think": "Pondering"}, "Half ", gate("a"), "whole", call("write_todos", todos=TODOS)],
        [task(["Left side", gate("b")]), task(["Right side", gate("b")], agent="lead")],
        [call("send", to="a"), call("pay", amount=1), call("ask", questions=["Which?"])],
        "The end",
    )
    async with Terminal(thread, *run(thread, work)) as terminal:
        await terminal.shows("Pondering", "Half")
        thread.ledger.open("a")
        await terminal.shows("✓ First job", "helper", "lead", "│ Left side", "│ Right side")
        thread.ledger.open("b")
        for prompt, typed in (
            ("[e]dit", "e"),
            ("as JSON", '{"to": "b"}'),
            ("[y]es or [n]o", "n"),
            ("Answer:", "that one"),
        ):
            await terminal.shows(prompt)
            terminal.type(typed)
        assert await terminal.process.wait() == 0
        await terminal.shows("└ ['that one']", "The end")
    assert [entry["to"] for entry in thread.ledger.read("send")] == ["b"]
    assert thread.ledger.read("pay") == []
    assert thread.ledger.read("answered")[0]["answers"] == ["that one"]


async def test_control_characters_never_reach_a_terminal(thread):
    todos = [{"content": NASTY, "status": "pending"}]
    calls = [call("echo", text=NASTY), call(NASTY), call("write_todos", todos=todos), task(NASTY)]
    work = script([{"think": NASTY}, NASTY + " [red]x", *calls], call("ask", questions=[NASTY]))
    async with Terminal(thread, *run(thread, work)) as asking:
        await asking.shows("Answer:", "[red]x")
    async with Terminal(thread, "watch", "deep", thread.id) as watching:
        await watching.shows("[red]x")
        await thread.run("later")
        await watching.shows("> later")
    for terminal in (asking, watching):
        assert re.sub("[\r\n]", "", terminal.text).isprintable()


async def test_files_go_with_the_prompt(thread, tmp_path):
    (tmp_path / "a b.png").write_bytes(b"hi")
    code, out, _ = await piped(thread, *run(thread, "look", "--attach", str(tmp_path / "a b.png")))
    text, image = (await thread.get())["messages"][0]["content"]
    assert (code, out, text["text"], image["type"]) == (0, "ok\n", "look", "image")
    assert image["source"] == {"type": "data", "mimeType": "image/png", "value": "aGk="}
    code, _, err = await piped(thread, *run(thread, "look", "--attach", str(tmp_path / "none")))
    assert code == 2 and "does not exist" in err


async def test_a_run_with_no_worker_says_what_it_waits_for(quick):
    thread = (await quick.start()).thread()
    quick.workers[0].kill()
    process = await start(thread, *run(thread, "hi"))
    assert b"Waiting for a worker. None serves 'deep'" in await process.stderr.readline()
    await quick.add_worker()
    assert (await process.communicate())[0] == b"ok\n"
