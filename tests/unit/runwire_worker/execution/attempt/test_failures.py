"""What clients are told of an agent's exception."""

from runwire_worker.execution.attempt.failures import failure_of
from runwire_worker.graphs.interface import InvalidInput


def test_the_text_of_an_exception_is_shown_only_if_the_worker_allows_it():
    error = KeyError("a secret")
    hidden, shown = (failure_of(error, [], show_errors=allowed) for allowed in (False, True))
    assert "a secret" not in repr((hidden.terminal, hidden.exception_text))
    assert (hidden.exception, hidden.failure.message) == ("KeyError", "'a secret'")
    assert (shown.terminal.message, shown.exception_text) == ("KeyError: 'a secret'", "'a secret'")


def test_a_clients_mistake_is_no_exception_of_the_agent():
    failure = failure_of(InvalidInput("`state.a` is wrong"), [], show_errors=False)
    assert (failure.terminal.code, failure.exception) == ("invalid_input", None)
