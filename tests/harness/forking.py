"""Edges and workers that start in milliseconds, for tests that kill many."""

import json
import os
import subprocess
import sys
import time

from tests.harness.processes import ROOT, Process, clean_env


class Zygote:
    def __enter__(self):
        command = [sys.executable, "-m", "tests.harness.zygote"]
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
    def __init__(self, zygote, folder, arguments, env):
        self._zygote = zygote
        super().__init__(folder, arguments, env)

    def spawn(self, log):
        pid = self._zygote.ask(arguments=self.command, env=self._env, log=str(self.log))
        return _Child(self._zygote, pid)


class _Child:
    """As much of Popen as a Process uses."""

    def __init__(self, zygote, pid):
        self._zygote, self.pid, self.returncode = zygote, pid, None

    def poll(self):
        if self.returncode is None:
            self.returncode = self._zygote.ask(poll=self.pid)
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)

    def wait(self):
        while self.poll() is None:
            time.sleep(0.002)
