"""The files in which a Deep Agent keeps the messages that it has summarized.

Such a file only grows, and viewers have its messages already. An AG-UI patch can only replace a
string whole, so each summary would store and send all of it again. Once it is long, AG-UI's state
therefore has a note for its content. The graph, and the LangGraph API, have the file itself.
"""

import re
from typing import Any

FILES = "files"

_PATH = re.compile(r"/conversation_history/[^/]+\.md$")
_LONG = 64 << 10
_NOTE = "[This file holds the messages that the agent has summarized. It is too long to show.]"


def with_notes(files: Any) -> Any:
    """The value of `files` as viewers get it."""
    long = [path for path, content in _contents(files).items() if len(content) > _LONG]
    return files | {path: files[path] | {"content": _NOTE} for path in long} if long else files


def has_notes(files: Any) -> bool:
    return _NOTE in _contents(files).values()


def without_notes(files: Any, graph_files: Any) -> Any:
    """Viewers' value of `files`, with the graph's own content in place of each note.

    A file with a note is left out if the graph does not have it.
    """
    noted = {path for path, content in _contents(files).items() if content == _NOTE}
    own = _contents(graph_files)
    return {
        path: file | {"content": own[path]} if path in noted else file
        for path, file in files.items()
        if path in own or path not in noted
    }


def _contents(files: Any) -> dict[str, str]:
    return {
        path: file["content"]
        for path, file in (files.items() if isinstance(files, dict) else ())
        if isinstance(path, str) and _PATH.search(path)
        if isinstance(file, dict) and isinstance(file.get("content"), str)
    }
