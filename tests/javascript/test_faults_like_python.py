"""Tests of faults that were written for Python graphs, run on their JavaScript twins."""

# ruff: noqa: F401
import pytest

from tests.faults.test_endings import (
    test_a_run_keeps_its_usage_however_it_ends,
    test_sigterm_hands_runs_over_with_nothing_repeated,
)
from tests.faults.test_takeover import (
    test_a_run_that_kills_every_process_is_given_up,
    test_killed_in_a_resume_the_old_answer_does_not_answer_the_next_question,
    test_killed_in_an_approved_tool_the_approval_holds,
    test_killed_in_mid_sentence,
    test_only_the_unfinished_tool_runs_again_and_with_the_same_key,
)
from tests.operating.test_traces import (
    collector,
    test_a_takeover_continues_the_trace,
)

# Each starts Node several times.
pytestmark = pytest.mark.slow
