"""Tests that were written for Python graphs. Here the fixtures give their JavaScript twins."""

# ruff: noqa: F401
from tests.e2e.test_abort import (
    test_abort_during_a_resume_closes_the_approval,
    test_finished_tools_keep_their_results_and_their_files,
    test_the_stock_abort_run_stops_the_run_when_asked_to,
)
from tests.e2e.test_approvals import (
    test_a_forged_history_does_not_run_a_gated_call,
    test_a_held_message_waits_out_a_second_question,
    test_a_message_during_an_approval_is_held,
    test_an_old_answer_does_not_approve_the_next_call,
    test_approve,
    test_bad_answers_run_nothing_and_a_right_one_then_works,
    test_each_kind_of_answer,
    test_interrupts_in_parallel_and_nested_subagents,
    test_native_decisions_answer_a_whole_batch,
    test_questions_in_a_tool_one_after_another,
    test_several_gated_calls_each_get_their_own_answer,
)
from tests.e2e.test_input import (
    test_a_change_to_the_state_during_an_approval,
    test_a_new_thread_takes_the_history_that_it_is_given,
    test_a_tabs_change_to_the_state_reaches_the_agent_once,
    test_one_new_message_is_appended,
    test_rewind_to_a_message,
)
from tests.e2e.test_races import test_interrupt_keeps_the_work_and_rollback_discards_it
from tests.e2e.test_translation import (
    test_a_message_has_one_id_in_stream_and_checkpoint,
    test_a_turn_with_reasoning_text_and_a_tool,
    test_half_a_surrogate_pair_does_not_fail_the_run,
    test_parallel_and_nested_subagents,
    test_the_store_is_shared_between_threads,
    test_todos_and_files_come_as_patches,
)
from tests.langgraph_api.test_js_clients import (
    test_a_chat_with_an_approval_and_a_failure,
    test_an_edit_makes_a_branch,
    test_the_agent_of_langchains_guide,
    test_the_hook_hears_of_tools,
)
from tests.langgraph_api.test_like_plain_langgraph import (
    test_message_tuples,
    test_partial_messages_events_and_tools,
)
from tests.langgraph_api.test_threads_and_runs import (
    test_a_second_run_on_a_busy_thread,
    test_an_approval_is_answered_through_the_other_api,
)
from tests.operating.test_sink import folder, test_the_tables_the_report_and_sql
