"""A filter that a route does not have is refused, so that it never selects everything."""

import uuid

import pytest

from tests.support.guarded import OverLangGraph, ok, send, signed_in
from tests.support.requests import requests_about

IDS = {"agent": "vault", "items": ["n"], "interrupt": "i", "thread_id": "t", "run_id": "r"}
IDS["assistant_id"] = "vault"
LISTINGS = ("/search", "/count", "/history", "/versions", "/namespaces", "/runs/cancel")
LISTINGS_BY_GET = ("/threads", "/runs", "/inbox", "/history", "/agents")


@pytest.fixture
def project():
    return "all"


async def test_each_listing_names_the_filter_that_it_lacks(deployment):
    ann, answers = signed_in(deployment, "ann"), {}
    for request in requests_about(IDS, None):
        method = request.route.method
        if request.route.path.endswith(LISTINGS_BY_GET if method == "GET" else LISTINGS):
            answers[f"{request}, query"] = await send(
                ann, method, f"{request.target}?owner=x", request.body
            )
            if method == "POST":
                body = request.body | {"owner": "x"}
                answers[f"{request}, body"] = await send(ann, method, request.target, body)
    assert len(answers) == 28
    assert [
        name for name, a in answers.items() if a.status != 400 or "'owner'" not in str(a.body)
    ] == []


async def test_an_empty_list_of_ids_selects_nothing(deployment):
    user = OverLangGraph(signed_in(deployment, str(uuid.uuid4())), "vault")
    await user.run("hi")
    later = {"assistant_id": "vault", "after_seconds": 600}
    run_id = (await ok(user.stack, "POST", f"{user.path}/runs", later))["run_id"]
    assert await ok(user.stack, "POST", "/threads/search", {"ids": []}) == []
    cancel = {"thread_id": user.thread.id, "run_ids": [], "status": "all"}
    await ok(user.stack, "POST", "/runs/cancel", cancel)
    assert (await ok(user.stack, "GET", f"{user.path}/runs/{run_id}"))["status"] == "pending"
