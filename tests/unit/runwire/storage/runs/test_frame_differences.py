"""What a run's frames cost once they are stored as differences."""

import json
import random

from runwire.differences.rope import Rope
from runwire.storage.runs.frame_differences import THREAD_VALUES, FrameEncoder, parse_frame


def stored_size(frames, thread_values=b""):
    """It also checks that a reader gets each frame back."""
    encoder, slots, size = FrameEncoder(thread_values), {THREAD_VALUES: thread_values}, 0
    for frame in frames:
        data = json.dumps(frame).encode()
        line = encoder.line(b"event", data)
        assert line.count(b"\n") == 1
        size += len(line)
        if stored := parse_frame(line[:-1]):
            slots[stored.slot] = Rope.from_difference(stored.difference, slots).compacted()
            assert (stored.event, bytes(slots[stored.slot])) == (b"event", data)
        else:
            assert line == b"event\t%b\n" % data
    return size


def test_a_state_is_stored_once_in_whatever_frames_repeat_it():
    rng, messages = random.Random(1), []

    def frames():
        for step in range(100):
            yield {"type": "task", "step": step, "input": {"messages": messages}}
            messages.append({"id": step, "content": rng.randbytes(2500).hex()})
            yield {"type": "task_result", "result": messages[-1:]}
            yield {"messages": messages, "step": step}

    assert stored_size(frames()) < 100 * 5000 * 1.15


def test_the_root_state_outlasts_the_frames_of_many_subagents():
    rng = random.Random(2)
    root = {"files": rng.randbytes(200_000).hex(), "messages": rng.randbytes(200_000).hex()}

    def frames():
        for step in range(10):
            yield root | {"step": step}
            yield {"files": root["files"], "messages": step}
            yield from ({"update": rng.randbytes(1500).hex()} for _ in range(40))

    assert stored_size(frames()) < (800_000 + 400 * 3000) * 1.05


def test_a_turn_does_not_store_what_its_thread_had():
    before = {"messages": [random.Random(3).randbytes(100_000).hex()]}
    after = {"messages": [*before["messages"], "more"]}
    assert stored_size([before, after], json.dumps(before).encode()) < 300
