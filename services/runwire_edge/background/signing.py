"""Signs webhooks, as Standard Webhooks describes.

The operator's webhook has secrets of its own. With a shared one, a client could take a signed body
that it was sent, and post it to the operator's receiver.
"""

import logging
from datetime import UTC, datetime

from standardwebhooks.webhooks import EmptyWebhookSecretError, Webhook

from runwire.errors import SetupError
from runwire.settings import EdgeSettings

log = logging.getLogger("runwire.edge")


class Signer:
    def __init__(self, secrets: str, flag: str) -> None:
        """`secrets` has spaces between them. Each one signs, so that a receiver can change over."""
        self._keys = [_key_of(secret, flag) for secret in secrets.split()]

    def headers(self, webhook_id: str, now: int, body: bytes) -> dict[str, str]:
        sent_at = datetime.fromtimestamp(now, UTC)
        signatures = " ".join(key.sign(webhook_id, sent_at, body) for key in self._keys)
        headers = {"webhook-id": webhook_id, "webhook-timestamp": str(now)}
        return headers | ({"webhook-signature": signatures} if signatures else {})


def signers_of(settings: EdgeSettings) -> tuple[Signer, Signer]:
    """The signer of the clients' webhooks, and that of the operator's."""
    clients, operator = settings.webhook_secret, settings.operator_webhook_secret
    if set(clients.split()) & set(operator.split()):
        raise SetupError("--operator-webhook-secret must not be one of --webhook-secret.")
    if settings.webhook_url and clients and not operator:
        log.warning("Requests to --webhook-url are not signed. Set --operator-webhook-secret")
    return Signer(clients, "--webhook-secret"), Signer(operator, "--operator-webhook-secret")


def _key_of(secret: str, flag: str) -> Webhook:
    """Standard Webhooks writes a key as `whsec_` and base64. Any other text is the key itself."""
    try:
        return Webhook(secret if secret.startswith("whsec_") else secret.encode())
    except (ValueError, EmptyWebhookSecretError):
        raise SetupError(f"{flag} starts with whsec_, so the rest must be base64.") from None
