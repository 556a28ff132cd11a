"""What the tests give the official MCP client."""

from mcp.types import ElicitResult

from tests.support.sdk import saying


class Person:
    """Fills in forms. An answer is the content, an action, or a function that gives one."""

    def __init__(self, *answers):
        self.answers, self.forms = list(answers), []

    async def __call__(self, context, form):
        self.forms.append(form)
        answer = self.answers.pop(0)
        answer = await answer() if callable(answer) else answer
        if isinstance(answer, str):
            return ElicitResult(action=answer)
        return ElicitResult(action="accept", content=answer)


def on(thread, text):
    return saying(text) | {"thread_id": thread.id}


def texts(result):
    return [block.text for block in result.content if block.type == "text"]
