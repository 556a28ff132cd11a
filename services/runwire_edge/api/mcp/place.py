"""Where a call stands. The client holds this, so that any edge can go on with the call.

It is the id of each SSE event, and the `requestState` of a result that asks for input. It grants
nothing: each request that brings it is authorized like any other.
"""

import base64

import msgspec

from runwire_edge.api.http.jsonrpc import INVALID_PARAMS, RequestId, RpcError


class Place(msgspec.Struct, frozen=True, array_like=True):
    agent: str
    thread_id: str
    first_run: str
    request_id: RequestId
    progress_token: RequestId | None = None
    progress: int = 0
    asked_by: str | None = None
    """The run whose interrupts the client was asked about. Its answer counts for no others."""
    asked_after: str | None = None
    """The thread's newest run by then. So an answer that took no effect can be given again."""

    def __str__(self) -> str:
        return base64.urlsafe_b64encode(msgspec.json.encode(self)).decode()

    @classmethod
    def parse(cls, text: str, name: str, status: int = 200) -> "Place":
        try:
            return msgspec.json.decode(base64.urlsafe_b64decode(text), type=cls)
        except ValueError:
            raise RpcError(INVALID_PARAMS, f"{name} is not from this API.", status=status) from None
