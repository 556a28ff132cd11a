"""A change to a long text of the state, in the thread log."""

import json
import random

from runwire.agui import patch
from runwire.core.text_edits import with_edits, without_edits


def test_a_long_text_is_stored_as_what_changed():
    text = random.Random(1).randbytes(50_000).hex() + "é"
    old = {"files": {"/a": {"content": text}}, "short": "a", "was_number": 1}
    new = {"files": {"/a": {"content": text + "more 😀"}}, "short": "b", "was_number": "x" * 5000}
    stored = json.dumps(with_edits(old, patch.diff(old, new)))
    assert len(stored) < 5500
    assert patch.apply(old, without_edits(old, json.loads(stored))) == new
