"""All guards of an edge, built from its settings and its project."""

from runwire.settings import EdgeSettings
from runwire_edge.access.authenticator import Authenticator
from runwire_edge.access.authorizer import Authorizer
from runwire_edge.access.client_keys import ClientKeys
from runwire_edge.access.project import EdgeProject
from runwire_edge.access.quotas import Quotas
from runwire_edge.access.read_tokens import ReadTokens
from runwire_edge.access.webhook_rules import WebhookRules
from runwire_edge.nats_guard import NatsGuard


class Guards:
    def __init__(self, settings: EdgeSettings, project: EdgeProject, nats: NatsGuard) -> None:
        self.read_tokens = ReadTokens(nats)
        self.authenticator = Authenticator(settings, self.read_tokens, project)
        self.authorizer = Authorizer(project.auth, settings.approvers_tools, is_dev=settings.dev)
        self.quotas = Quotas(settings)
        self.client_keys = ClientKeys(settings.client_keys)
        self.webhook_rules = WebhookRules(project.webhooks, disabled=project.http.disable_webhooks)
