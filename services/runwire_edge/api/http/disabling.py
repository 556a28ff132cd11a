"""Applies a project's `http.disable_runs` and `http.disable_threads` to an API's routes."""

from collections.abc import Iterable

from runwire.project.config import HttpSection
from runwire_edge.access.permissions import Permission
from runwire_edge.api.http.route_table import Route


def enabled_routes(all_routes: Iterable[Route], http: HttpSection) -> list[Route]:
    def is_disabled(route: Route) -> bool:
        needs = {need for need in route.permissions if need.resource == "threads"}
        is_about_runs = (
            Permission.CREATE_RUN in needs or "/runs" in route.path or "/stop/" in route.path
        )
        is_about_threads = needs and (not is_about_runs or route.path == "/copilotkit")
        return bool(
            (http.disable_runs and is_about_runs) or (http.disable_threads and is_about_threads)
        )

    return [route for route in all_routes if not is_disabled(route)]
