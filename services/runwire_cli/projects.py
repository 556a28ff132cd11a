"""Reading the targets that a command was given."""

import logging
from collections.abc import Sequence

from runwire.project.config import apply_env
from runwire.telemetry.variables import drop_unknown_values
from runwire_worker.loading.targets import Project, read_targets

log = logging.getLogger("runwire")


def read_project(targets: Sequence[str]) -> Project:
    """Call it before LangChain is imported, which reads some variables only then."""
    project = read_targets(list(targets))
    for warning in project.warnings:
        log.warning("%s", warning)
    apply_env(project.env)
    drop_unknown_values()
    return project
