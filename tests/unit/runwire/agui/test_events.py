import msgspec
import pytest

from runwire.agui import events as ev

KNOWN = b'{"type":"STEP_STARTED","stepName":"model"}'
LATER = b'{"type":"FROM_A_LATER_RELEASE","value":1}'


@pytest.mark.parametrize("lines", [[LATER], [LATER, KNOWN], [KNOWN, LATER, LATER, KNOWN]])
def test_an_event_of_an_unknown_type_is_skipped(lines):
    known = [ev.StepStarted(step_name="model")] * lines.count(KNOWN)
    assert ev.decode_known(b"\n".join(lines)) == known


def test_a_known_event_that_is_malformed_is_an_error():
    with pytest.raises(msgspec.ValidationError, match="stepName"):
        ev.decode_known(LATER + b'\n{"type":"STEP_STARTED"}')
