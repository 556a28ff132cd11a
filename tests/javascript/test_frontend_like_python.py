"""The tests of frontend tools, with the JavaScript middleware."""

# ruff: noqa: F401
from tests.frontends.test_frontend_tools import (
    test_a_call_that_is_never_answered,
    test_a_frontend_and_a_backend_tool_in_one_message,
    test_a_frontend_tool_never_replaces_a_backend_tool,
    test_a_result_that_comes_with_a_new_message,
    test_context_reaches_the_prompt_and_no_viewer,
    test_tools_count_for_their_own_run_and_not_for_subagents,
    thread,
)
