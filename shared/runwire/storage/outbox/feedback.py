"""Feedback on runs, in a stream of its own, because analytics may not read the thread log."""

import msgspec

from runwire.core.records import Rated
from runwire.core.run import Run
from runwire.core.thread import Thread
from runwire.nats.journal import Journal
from runwire.storage.bus import Bus


class Feedback(msgspec.Struct, frozen=True, kw_only=True):
    """Times are milliseconds since 1970."""

    agent: str
    thread_id: str
    run_id: str
    run_ended_at: int
    user_id: str | None
    agent_version: str | None
    given_at: int
    score: float | None
    comment: str | None


def feedback_journal(bus: Bus, agent: str, thread_id: str, incarnation: str) -> Journal:
    return Journal(bus, "feedback", bus.subjects.of("feedback", agent, thread_id, incarnation))


async def publish_feedback(bus: Bus, thread: Thread, run: Run, rated: Rated) -> None:
    assert run.ended is not None
    feedback = Feedback(
        agent=thread.agent,
        thread_id=thread.id,
        run_id=run.id,
        run_ended_at=int(run.ended.at * 1000),
        user_id=run.user,
        agent_version=run.version,
        given_at=int(rated.at * 1000),
        score=rated.score,
        comment=rated.comment,
    )
    subject = feedback_journal(bus, thread.agent, thread.id, thread.incarnation).subject
    await bus.store(subject, msgspec.json.encode(feedback))
