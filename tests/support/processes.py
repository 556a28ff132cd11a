"""Real processes on loopback: nats-server, edges and workers."""

import asyncio
import contextlib
import inspect
import itertools
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil

ROOT = Path(__file__).parents[2]
NEWEST_NATS, NATS_2_10, OLDEST_NATS = (
    ROOT / ".tools" / release / "nats-server" for release in ("newest", "2.10", "oldest")
)
_THEIRS = ("RUNWIRE_", "ANTHROPIC_", "OPENAI_", "LANGSMITH_", "LANGCHAIN_", "OTEL_")
_numbers = itertools.count()


async def eventually(condition, timeout=30):
    """Wait for a condition, and give its value."""
    deadline = time.monotonic() + timeout
    while True:
        value = condition()
        if value := await value if inspect.isawaitable(value) else value:
            return value
        assert time.monotonic() < deadline, f"timed out: {inspect.getsource(condition).strip()}"
        await asyncio.sleep(0.01)


def free_port():
    """Below the kernel's own range, so that no outgoing connection takes it during a restart."""
    while True:
        port = 10000 + (os.getpid() * 97 + next(_numbers)) % 20000
        try:
            with socket.create_server(("127.0.0.1", port)):
                return port
        except OSError:
            continue


def nats_program():
    """TEST_NATS_SERVER names another release to run the tests on."""
    program = Path(os.environ.get("TEST_NATS_SERVER", NEWEST_NATS))
    assert program.exists(), "nats-server is missing: run `make setup`"
    return str(program.absolute())


def clean_env(**extra):
    env = {key: value for key, value in os.environ.items() if not key.startswith(_THEIRS)}
    env["PATH"] = f"{Path(nats_program()).parent}{os.pathsep}{env['PATH']}"
    return env | extra


class Process:
    def __init__(self, folder, command, env=None, cwd=ROOT):
        self.log = folder / f"process-{next(_numbers)}.log"
        self.command, self.env, self._cwd = list(map(str, command)), env or {}, cwd
        self.start()

    def start(self):
        with self.log.open("ab") as log:
            self._start_of_output = log.tell()
            self.popen = self.spawn(log)

    def spawn(self, log):
        return subprocess.Popen(
            self.command,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            env=clean_env(**self.env),
            cwd=self._cwd,
            start_new_session=True,
        )

    @property
    def pid(self):
        return self.popen.pid

    @property
    def output(self):
        return self.log.read_bytes()[self._start_of_output :].decode(errors="replace")

    async def says(self, pattern, timeout=60):
        def found():
            exited = self.popen.poll() is not None
            match = re.search(pattern, self.output)
            assert match or not exited, f"{self.command} exited:\n{self.output}"
            return match

        return await eventually(found, timeout)

    @property
    def graph_processes(self):
        """The ids of a worker's graph processes."""
        with contextlib.suppress(psutil.NoSuchProcess):
            if "worker" in self.command:
                return [child.pid for child in psutil.Process(self.pid).children()]
        return []

    def signal(self, number):
        """A pause or a kill stands for one of the whole machine, so it reaches graph processes."""
        whole = number in (signal.SIGSTOP, signal.SIGCONT, signal.SIGKILL)
        children = self.graph_processes if whole and self.popen.poll() is None else []
        self.popen.send_signal(number)
        for pid in children:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)

    async def exited(self, timeout=30):
        await eventually(lambda: self.popen.poll() is not None, timeout)
        return self.popen.returncode

    def kill(self):
        self.signal(signal.SIGKILL)
        self.popen.wait()


def runwire(folder, *arguments, env=None, cwd=ROOT, python=sys.executable):
    return Process(folder, [python, "-m", "runwire_cli", *arguments], env, cwd)


class Nats(Process):
    def __init__(self, folder, *options, program=None):
        self.port = free_port()
        self.url = f"nats://127.0.0.1:{self.port}"
        self.store = folder / f"nats-{self.port}"
        listen = ["-a", "127.0.0.1", "-p", self.port]
        super().__init__(
            folder, [program or nats_program(), "-js", "-sd", self.store, *listen, *options]
        )

    async def ready(self):
        await self.says("Server is ready")
        return self

    async def restart(self):
        self.start()
        await self.ready()

    async def backup(self):
        """A copy of the streams as they are on disk after a clean stop."""
        self.signal(signal.SIGTERM)
        await self.exited()
        copy = self.store.with_name(f"backup-{next(_numbers)}")
        shutil.copytree(self.store / "jetstream/$G/streams", copy)
        await self.restart()
        return copy

    async def roll_back(self, backup, *kinds, consumers=False):
        """Give streams their older messages. Unless `consumers` go back too, it is a lost tail."""
        self.signal(signal.SIGTERM)
        await self.exited()
        for kind in kinds:
            part = f"runwire_{kind}" if consumers else f"runwire_{kind}/msgs"
            shutil.rmtree(self.store / "jetstream/$G/streams" / part)
            shutil.copytree(backup / part, self.store / "jetstream/$G/streams" / part)
        await self.restart()
