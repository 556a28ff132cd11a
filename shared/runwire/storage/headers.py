"""The headers that say which thread and run a stored message belongs to."""

AGENT_HEADER = "Runwire-Agent"
THREAD_HEADER = "Runwire-Thread"
RUN_HEADER = "Runwire-Run"
OFFSET_HEADER = "Runwire-Offset"
"""How many of the run's events come before this message."""
ACCEPTED_HEADER = "Runwire-Accepted"
"""When the run was accepted, in milliseconds."""
SUMMARY_HEADER = "Runwire-Summary"
"""The thread's `Summary` after this record."""
WAKE_HEADER = "Runwire-Wake"
"""Present if a worker must act on the thread when this record is delivered."""

USER_HEADER = "Runwire-User"
VERSION_HEADER = "Runwire-Version"
EXCEPTION_HEADER = "Runwire-Exception"
"""On a run's closing events: who sent it, the agent's version, and the type of what failed it."""

IMPORTED_HEADER = "Runwire-Imported"
"""On the events of the first run of a thread that was copied, imported or created empty."""

DUE_HEADER = "Runwire-Due"
"""On a "scheduled" record: when its run is due, in seconds since 1970."""
