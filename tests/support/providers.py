"""Local servers that stream as Anthropic's and OpenAI's APIs do.

Each answers a question with reasoning, text and two parallel calls, and tool results with text.
"""

import asyncio
import json
import math
import uuid

from aiohttp import web

from tests.support.processes import free_port

CITIES = ("Oslo", "Lima")
SIGNATURE = "c2lnbmF0dXJl"


class Providers:
    async def __aenter__(self):
        self.requests, self.under_way = [], 0
        self.at_once, self.refusal = math.inf, None
        """How many calls it takes at once, and the status and the error for any other."""
        app = web.Application()
        app.router.add_post("/v1/messages", self._route(anthropic, named=True))
        app.router.add_post("/v1/chat/completions", self._route(chat_completions, named=False))
        app.router.add_post("/v1/responses", self._route(responses, named=True))
        self._runner = web.AppRunner(app)
        await self._runner.setup()
        port = free_port()
        await web.TCPSite(self._runner, "127.0.0.1", port).start()
        self.url = f"http://127.0.0.1:{port}"
        return self

    async def __aexit__(self, *error):
        await self._runner.cleanup()

    def _route(self, events_for, named):
        async def handle(request):
            body = await request.json()
            self.requests.append({"headers": request.headers, **body})
            if self.under_way >= self.at_once:
                status, error = self.refusal
                if status != 200:
                    headers = {"Retry-After": "1", "x-should-retry": "false"}
                    return web.json_response(error, status=status, headers=headers)
                text = f"event: error\ndata: {json.dumps(error)}\n\n"
                return web.Response(text=text, content_type="text/event-stream")
            if self.refusal:
                self.under_way += 1
                await asyncio.sleep(0.05)
                self.under_way -= 1
            response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
            await response.prepare(request)
            for event in events_for(body):
                name = f"event: {event['type']}\n" if named else ""
                await response.write(f"{name}data: {json.dumps(event)}\n\n".encode())
            return response

        return handle


def fresh(prefix):
    return f"{prefix}_{uuid.uuid4().hex[:12]}"


def halves(city):
    return ('{"city": ', f'"{city}"}}')


def anthropic(body):
    asking = "tool_result" not in json.dumps(body["messages"][-1])
    usage = {"input_tokens": 20, "cache_read_input_tokens": 5, "cache_creation_input_tokens": 3}
    head = {"id": fresh("msg"), "type": "message", "role": "assistant", "model": body["model"]}
    yield {
        "type": "message_start",
        "message": head | {"content": [], "usage": usage | {"output_tokens": 1}},
    }
    words = ("Checking ", "both.") if asking else ("Both ", "sunny.")
    blocks = [({"type": "text", "text": ""}, [{"type": "text_delta", "text": w} for w in words])]
    if asking:
        thoughts = [{"type": "thinking_delta", "thinking": w} for w in ("Two ", "cities.")]
        signed = {"type": "signature_delta", "signature": SIGNATURE}
        blocks.insert(
            0, ({"type": "thinking", "thinking": "", "signature": ""}, [*thoughts, signed])
        )
        for city in CITIES:
            start = {"type": "tool_use", "id": fresh("toolu"), "name": "get_weather", "input": {}}
            pieces = [{"type": "input_json_delta", "partial_json": p} for p in ("", *halves(city))]
            blocks.append((start, pieces))
    for index, (start, deltas) in enumerate(blocks):
        yield {"type": "content_block_start", "index": index, "content_block": start}
        yield {"type": "ping"}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    stop = {"stop_reason": "tool_use" if asking else "end_turn", "stop_sequence": None}
    yield {"type": "message_delta", "delta": stop, "usage": usage | {"output_tokens": 9}}
    yield {"type": "message_stop"}


def chat_completions(body):
    asking = body["messages"][-1]["role"] != "tool"
    head = {
        "id": fresh("chatcmpl"),
        "object": "chat.completion.chunk",
        "created": 1,
        "model": body["model"],
    }
    deltas = [{"role": "assistant", "content": ""}]
    deltas += [{"content": w} for w in (("Checking ", "both.") if asking else ("Both ", "sunny."))]
    for index, city in enumerate(CITIES if asking else ()):
        start = {
            "id": fresh("call"),
            "type": "function",
            "function": {"name": "get_weather", "arguments": ""},
        }
        pieces = [start, *({"function": {"arguments": piece}} for piece in halves(city))]
        deltas += [{"tool_calls": [{"index": index, **piece}]} for piece in pieces]
    for delta in deltas:
        yield head | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
    reason = "tool_calls" if asking else "stop"
    yield head | {"choices": [{"index": 0, "delta": {}, "finish_reason": reason}]}
    usage = {"prompt_tokens": 28, "completion_tokens": 9, "total_tokens": 37}
    yield head | {"choices": [], "usage": usage | {"prompt_tokens_details": {"cached_tokens": 5}}}


def responses(body):
    for number, event in enumerate(_response_events(body)):
        yield event | {"type": f"response.{event['type']}", "sequence_number": number}


def _response_events(body):
    asking = body["input"][-1].get("type") != "function_call_output"
    head = {"id": fresh("resp"), "object": "response", "created_at": 1, "model": body["model"]}
    head |= {"parallel_tool_calls": True, "tool_choice": "auto", "tools": [], "output": []}
    yield {"type": "created", "response": head | {"status": "in_progress"}}
    words = ("Checking ", "both.") if asking else ("Both ", "sunny.")
    items = [_reasoning, _text(words), *map(_function, CITIES)] if asking else [_text(words)]
    output = []
    for index, make in enumerate(items):
        empty, events, whole = make()
        yield {"type": "output_item.added", "output_index": index, "item": empty}
        for event in events:
            yield event | {"output_index": index, "item_id": empty["id"]}
        output.append(empty | whole)
        yield {"type": "output_item.done", "output_index": index, "item": output[-1]}
    usage = {"input_tokens": 28, "output_tokens": 9, "total_tokens": 37}
    usage |= {"input_tokens_details": {"cached_tokens": 5}}
    usage |= {"output_tokens_details": {"reasoning_tokens": 2}}
    yield {
        "type": "completed",
        "response": head | {"status": "completed", "output": output, "usage": usage},
    }


def _reasoning():
    part = {"type": "summary_text", "text": ""}
    events = [{"type": "reasoning_summary_part.added", "summary_index": 0, "part": part}]
    for word in ("Two ", "cities."):
        events.append({"type": "reasoning_summary_text.delta", "summary_index": 0, "delta": word})
    empty = {"type": "reasoning", "id": fresh("rs"), "summary": [], "encrypted_content": SIGNATURE}
    return empty, events, {"summary": [part | {"text": "Two cities."}]}


def _text(words):
    def make():
        empty = {"type": "message", "id": fresh("msg"), "role": "assistant", "content": []}
        delta = {"type": "output_text.delta", "content_index": 0, "logprobs": []}
        content = [{"type": "output_text", "text": "".join(words), "annotations": []}]
        whole = {"content": content, "status": "completed"}
        return empty | {"status": "in_progress"}, [delta | {"delta": w} for w in words], whole

    return make


def _function(city):
    def make():
        empty = {"type": "function_call", "id": fresh("fc"), "call_id": fresh("call")}
        events = [{"type": "function_call_arguments.delta", "delta": p} for p in halves(city)]
        whole = {"arguments": "".join(halves(city))}
        return empty | {"name": "get_weather", "arguments": ""}, events, whole

    return make
