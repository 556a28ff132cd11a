"""A token is a user's name. Some names get a rule of their own, so that each can be tested."""

import json
import os
from pathlib import Path

from langgraph_sdk import Auth

from tests.support.ledger import Ledger

for_threads, for_all = Auth(), Auth()


async def sign_in(authorization):
    if not authorization:
        raise Auth.exceptions.HTTPException(401)
    return {"identity": authorization.split()[-1]}


async def own(ctx, value):
    name, call = ctx.user.identity, f"{ctx.resource}.{ctx.action}"
    if name == "watched":
        plain = json.loads(json.dumps(value, default=lambda other: type(other).__name__))
        Ledger(Path(os.environ["TEST_LEDGER"]), name).note(call, value=plain)
    if name == "blind" and ctx.action == "read":
        return False
    if name == "clerk" and call == "threads.create_run" and value["kwargs"]["command"]:
        return False
    if name == "steered" and call == "threads.create_run":
        steer(value["kwargs"])
    if name == "tagged" and call == "threads.create_run":
        value["kwargs"]["config"]["configurable"]["org"] = "acme"
        value["kwargs"]["stream_mode"] = "values"
    value.setdefault("metadata", {})["owner"] = name
    if name == "stamped" and ctx.action == "search":
        return None
    return {"owner": name}


def steer(kwargs):
    kwargs["input"]["messages"][-1]["content"] = "redacted"
    kwargs["config"]["recursion_limit"] = 7
    kwargs["config"]["configurable"] |= {"user_id": "account-7", "x-org": "handler"}


async def own_items(ctx, value):
    namespace, name = tuple(value["namespace"] or ()), ctx.user.identity
    if name == "watched":
        await own(ctx, value)
    if namespace[:1] == ("broken",):
        raise KeyError
    if namespace[:1] not in ((name,), ("public",)):
        value["namespace"] = (name, *namespace)
    if name == "closed":
        raise Auth.exceptions.HTTPException(403)


for auth in (for_threads, for_all):
    auth.authenticate(sign_in)
for_threads.on.threads(own)
for_all.on(own)
for_all.on.store(own_items)
