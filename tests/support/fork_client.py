"""Edges and workers that start in milliseconds, for tests that kill many."""

import json
import os
import subprocess
import sys
import time

from tests.support.processes import ROOT, Process, clean_env


class ForkServer:
    def __enter__(self):
        command = [sys.executable, "-m", "tests.support.fork_server"]
        self._popen = subprocess.Popen(command, stdin=-1, stdout=-1, cwd=ROOT, env=clean_env())
        return self

    def __exit__(self, *error):
        self._popen.communicate()

    def ask(self, **order):
        self._popen.stdin.write(json.dumps(order).encode() + b"\n")
        self._popen.stdin.flush()
        return json.loads(self._popen.stdout.readline())

    def fork(self, folder, arguments, env):
        return Forked(self, folder, arguments, env)


class Forked(Process):
    def __init__(self, fork_server, folder, arguments, env):
        self._fork_server = fork_server
        super().__init__(folder, arguments, env)

    def spawn(self, log):
        pid = self._fork_server.ask(arguments=self.command, env=self.env, log=str(self.log))
        return _Child(self._fork_server, pid)


class _Child:
    """As much of Popen as a Process uses."""

    def __init__(self, fork_server, pid):
        self._fork_server, self.pid, self.returncode = fork_server, pid, None

    def poll(self):
        if self.returncode is None:
            self.returncode = self._fork_server.ask(poll=self.pid)
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)

    def wait(self):
        while self.poll() is None:
            time.sleep(0.002)
