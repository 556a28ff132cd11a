import os

import pytest

from runwire.archive.file import read_parts, writing
from runwire.archive.restoring import check_archive
from runwire.archive.selection import Selection
from runwire.errors import SetupError


def test_a_link_is_written_through(tmp_path):
    (link := tmp_path / "latest").symlink_to(real := tmp_path / "real")
    for _ in range(2):
        with writing(link):
            pass
    with real.open("rb") as file:
        assert link.is_symlink() and list(read_parts(file, "real")) == []


def test_a_pipe_is_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with pytest.raises(SetupError, match="is no archive"), writing(pipe):
        pass
    assert pipe.is_fifo()


@pytest.mark.parametrize("length", [250, 300])
def test_a_name_that_is_too_long_is_refused_with_the_cause(tmp_path, length):
    with pytest.raises(SetupError, match="too long"), writing(tmp_path / ("x" * length)):
        pass


def test_a_pipe_cannot_be_restored_from():
    reading, other_end = os.pipe()
    os.close(other_end)
    with open(reading, "rb") as pipe, pytest.raises(SetupError, match="name a file"):
        check_archive(pipe, "input", Selection(), stage=None)
