"""The tables. docs/reference/analytics-tables.md describes each column."""

import pyarrow as pa

FORMAT_VERSION = 2

_TEXT, _COUNT, _MS, _FLAG = pa.string(), pa.int64(), pa.float64(), pa.bool_()
_TIME = pa.timestamp("ms", tz="UTC")

_NUMBER = pa.float64()
_WHO = {"user_id": _TEXT, "agent_version": _TEXT}

_RUN = {"agent": _TEXT, "thread_id": _TEXT, "run_id": _TEXT, "run_ended_at": _TIME}
_TIMED = {"started_at": _TIME, "duration_ms": _MS}
_TOKENS = dict.fromkeys(
    (
        *("input_tokens", "output_tokens", "total_tokens", "reasoning_tokens"),
        *("cached_input_tokens", "cache_write_input_tokens"),
    ),
    _COUNT,
)

_COLUMNS = {
    "runs": {
        "trace_id": _TEXT,
        "status": _TEXT,
        "error_code": _TEXT,
        "accepted_at": _TIME,
        **_TIMED,
        "queue_ms": _MS,
        "first_token_ms": _MS,
        "takeovers": _COUNT,
        "interrupts": _COUNT,
        **_TOKENS,
        "complete": _FLAG,
        "input": _TEXT,
        "output": _TEXT,
        "exception_type": _TEXT,
        "cost_usd": _NUMBER,
    },
    "model_calls": {
        "subagent_run_id": _TEXT,
        "message_id": _TEXT,
        "provider": _TEXT,
        "model": _TEXT,
        **_TIMED,
        "first_chunk_ms": _MS,
        "error": _TEXT,
        **_TOKENS,
        "cost_usd": _NUMBER,
    },
    "tool_calls": {
        "subagent_run_id": _TEXT,
        "tool_call_id": _TEXT,
        "tool_name": _TEXT,
        **_TIMED,
        "status": _TEXT,
        "error": _FLAG,
        "arguments": _TEXT,
        "result": _TEXT,
    },
    "subagents": {
        "subagent_run_id": _TEXT,
        "parent_subagent_run_id": _TEXT,
        "name": _TEXT,
        **_TIMED,
        "status": _TEXT,
        "task": _TEXT,
    },
    "approvals": {
        "interrupt_id": _TEXT,
        "tool_call_id": _TEXT,
        "tool_name": _TEXT,
        "decision": _TEXT,
        "wait_ms": _MS,
    },
    "feedback": {"given_at": _TIME, "score": _NUMBER, "comment": _TEXT},
}

SCHEMAS = {table: pa.schema(_RUN | columns | _WHO) for table, columns in _COLUMNS.items()}
