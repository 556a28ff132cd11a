"""Where `runwire dev` looks for nats-server."""

import pytest

from runwire.errors import SetupError
from runwire_cli import local_nats


def install(program):
    program.parent.mkdir()
    program.touch(0o755)
    return str(program)


def test_the_server_on_path_comes_before_the_one_that_debian_installs(tmp_path, monkeypatch):
    on_path, from_debian = tmp_path / "bin/nats-server", tmp_path / "sbin/nats-server"
    monkeypatch.setenv("PATH", str(on_path.parent))
    monkeypatch.setattr(local_nats, "_DEBIAN_PROGRAM", str(from_debian))
    with pytest.raises(SetupError, match="apt install nats-server"):
        local_nats.find_nats()
    assert install(from_debian) == local_nats.find_nats()
    assert install(on_path) == local_nats.find_nats()
