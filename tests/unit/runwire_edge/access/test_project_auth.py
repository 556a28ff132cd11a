"""Reading the user that a project's `authenticate` gives."""

from runwire_edge.access.project_auth import _fields_of


def test_a_user_of_the_projects_own_class_keeps_its_properties():
    class User:
        identity = "ann"

        @property
        def team(self):
            return "red"

    assert _fields_of(User()) == {"identity": "ann", "team": "red"}
