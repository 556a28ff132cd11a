"""Which attachments get strikes, and when they are left out."""

from runwire.agui.messages import Message, Part, Source
from runwire_worker.execution.resume.attachments import strikes_after, to_leave_out
from tests.support.thread_logs import user

IMAGE = [Part(type="image", source=Source(type="url", value="https://example.com/a"))]
HISTORY = [
    user("old", IMAGE),
    Message(id="a", role="assistant", content="Seen."),
    user("new", IMAGE),
    user("text"),
]


def test_the_providers_refusal_is_enough_and_spares_what_was_answered():
    assert to_leave_out(strikes_after({}, HISTORY, by_provider=True)) == {"new"}


def test_an_error_of_the_integration_must_come_twice_for_each_attachment():
    once = strikes_after({}, HISTORY, by_provider=False)
    twice = strikes_after(once, [*HISTORY, user("later", IMAGE)], by_provider=False)
    assert (to_leave_out(once), to_leave_out(twice)) == (set(), {"new"})
