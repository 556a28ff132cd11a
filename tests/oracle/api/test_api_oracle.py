"""The parts of `make oracle-api` that need no reference."""

import copy

import pytest

from tests.oracle.api.differences import table
from tests.oracle.api.transcripts import first_fault
from tests.support.docs import DOCS

REPLY = {"event": "updates", "data": {"node": {"id": "01a2cbc1-757d-70eb-80a3-6e273c3a12ac"}}}
SESSION = [("frames", "stream", [REPLY]), ("output", "wait", {"log": [0]})]


def test_the_manual_has_the_accepted_differences():
    page = (DOCS / "reference/langgraph-api.md").read_text()
    section = page.partition("## Differences from LangGraph's servers")[2].partition("\n## ")[0]
    assert [line for line in section.splitlines() if line.startswith("| ")][1:] == table()


@pytest.mark.parametrize("language", ["python", "javascript"])
@pytest.mark.parametrize(
    ("number", "answer", "agreeing"),
    [
        (0, [REPLY | {"data": {"node": {"id": "f" * 32}}}], 2),
        (0, [], 0),
        (1, {"log": [False]}, 1),
    ],
)
def test_only_ids_may_differ(language, number, answer, agreeing):
    theirs = copy.deepcopy(SESSION)
    theirs[number] = (*theirs[number][:2], answer)
    count, fault = first_fault(SESSION, theirs, language, in_any_order=False)
    assert (count, bool(fault)) == (agreeing, agreeing < 2)
