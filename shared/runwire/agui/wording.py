"""An interrupt as text for a person, where a protocol has no place for its parts."""

import msgspec

from runwire.agui.approvals import MAY_HAVE_RUN, origin
from runwire.agui.messages import Interrupt


def as_text(interrupt: Interrupt) -> str:
    """An approval shows all of the call's arguments, and a question all of its value."""
    about = origin(interrupt)
    deadline = f" It expires at {interrupt.expires_at}." if interrupt.expires_at else ""
    if about.kind == "question":
        value, whole = about.value, msgspec.json.encode(about.value).decode()
        has_details = isinstance(value, dict) and len(value) > 1 and not about.is_pause
        parts = interrupt.message, whole if has_details or not interrupt.message else None
        return " ".join(filter(None, parts)) + deadline
    warning = f"{MAY_HAVE_RUN} " if about.may_have_run else ""
    return f"{warning}Allow {about.tool} {msgspec.json.encode(about.args).decode()}?{deadline}"


def wants_yes_or_no(interrupt: Interrupt) -> bool:
    """Whether `{"approved": true}` answers it."""
    about = origin(interrupt)
    return about.kind != "question" or about.is_pause
