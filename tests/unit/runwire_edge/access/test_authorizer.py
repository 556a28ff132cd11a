"""Who gets a grant, and which threads it covers."""

import dataclasses
from contextlib import suppress

import pytest

from runwire.core.records import Identity
from runwire.errors import Refusal
from runwire_edge.access.authorizer import Authorizer, Grant
from runwire_edge.access.caller import Caller, ReadScope
from runwire_edge.access.permissions import Permission
from tests.support.thread_logs import Log

ANN, BOB = Caller(Identity(sub="ann")), Caller(Identity(sub="bob"))
ADMIN = Caller(Identity(sub="root"), admin=True)
READER = Caller(read_scope=ReadScope("agent", "thread", "key-a"))


async def granted(caller):
    permissions = set()
    for permission in Permission:
        with suppress(Refusal):
            permissions.add((await Authorizer(None).authorize(caller, permission, {})).permission)
    return {permission.value for permission in permissions}


async def test_the_permissions_of_each_kind_of_caller():
    everything = {permission.value for permission in Permission}
    of_users = {p for p in everything if p.startswith("threads.")}
    of_users |= {"assistants.read", "assistants.search"}
    assert await granted(ADMIN) == everything
    assert await granted(ANN) == of_users
    assert await granted(READER) == {"threads.read"}
    of_store = {p for p in everything if p.startswith("store.")}
    assert await granted(dataclasses.replace(ANN, from_graph=True)) == of_users | of_store


@pytest.mark.parametrize(
    ("caller", "run", "sees"),
    [
        (ANN, "a", True),
        (BOB, "a", False),
        (ADMIN, "a", True),
        (READER, "a", True),
        (READER, "later", False),
    ],
)
async def test_whose_threads_a_grant_covers(caller, run, sees):
    grant = await Authorizer(None).authorize(caller, Permission.READ_THREAD, {})
    assert grant.sees(Log().accept(run, user="ann").thread) is sees


def test_nothing_else_makes_a_grant():
    with pytest.raises(TypeError, match="makes a grant"):
        Grant(ADMIN, Permission.READ_THREAD, None, object())


async def test_a_route_gets_only_what_it_has_declared():
    caller = dataclasses.replace(ADMIN, declared=frozenset([Permission.READ_THREAD]))
    with pytest.raises(TypeError, match="has not declared"):
        await Authorizer(None).authorize(caller, Permission.DELETE_THREAD, {})
