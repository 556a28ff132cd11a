"""All that a caller can be allowed to do."""

from enum import Enum


class Permission(Enum):
    """A resource and an action. A project's auth handlers know them by these names."""

    CREATE_THREAD = "threads.create"
    READ_THREAD = "threads.read"
    UPDATE_THREAD = "threads.update"
    DELETE_THREAD = "threads.delete"
    SEARCH_THREADS = "threads.search"
    CREATE_RUN = "threads.create_run"

    CREATE_ASSISTANT = "assistants.create"
    READ_ASSISTANT = "assistants.read"
    UPDATE_ASSISTANT = "assistants.update"
    DELETE_ASSISTANT = "assistants.delete"
    SEARCH_ASSISTANTS = "assistants.search"

    CREATE_CRON = "crons.create"
    READ_CRON = "crons.read"
    UPDATE_CRON = "crons.update"
    DELETE_CRON = "crons.delete"
    SEARCH_CRONS = "crons.search"

    PUT_ITEM = "store.put"
    GET_ITEM = "store.get"
    DELETE_ITEM = "store.delete"
    SEARCH_ITEMS = "store.search"
    LIST_NAMESPACES = "store.list_namespaces"

    OPERATE = "deployment.operate"
    """Only admins have this one, and no handler is asked."""

    @property
    def resource(self) -> str:
        return self.value.partition(".")[0]

    @property
    def action(self) -> str:
        return self.value.partition(".")[2]
