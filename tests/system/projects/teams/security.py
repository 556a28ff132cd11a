"""A token is `team-name`. A team shares its threads, and a guest may only read them."""

from langgraph_sdk import Auth

auth = Auth()


@auth.authenticate
async def sign_in(authorization: str | None, request):
    token = (authorization or "").removeprefix("Bearer ") or request.cookies.get("session", "")
    token = getattr(request.state, "token", None) or token
    if token == "crash":
        raise KeyError("a secret")
    if "-" not in token:
        raise Auth.exceptions.HTTPException(401, "Who are you?", {"X-Sign-In": "/login"})
    team, name = token.split("-")
    return {"identity": token, "team": team, "permissions": [] if name == "guest" else ["write"]}


@auth.on
async def deny(ctx, value):
    return False


@auth.on.threads
async def by_team(ctx, value):
    if "FORBIDDEN" in str(value.get("kwargs")):
        return False
    if ctx.action not in ("read", "search") and "write" not in ctx.permissions:
        return False
    return {"team": {"$eq": ctx.user["team"]}}


@auth.on.threads.create
async def stamp(ctx, value):
    value["metadata"]["team"] = ctx.user.team


@auth.on.crons.search
async def own_crons(ctx, value):
    value.setdefault("metadata", {}).update(team=ctx.user.team)
    return {"team": ctx.user.team}
