"""The keys that sign webhooks."""

import base64
import hmac

import pytest

from runwire.errors import SetupError
from runwire.settings import EdgeSettings
from runwire_edge.background.signing import Signer, signers_of


@pytest.mark.parametrize("secret", ["plain", "whsec_" + base64.b64encode(b"plain").decode()])
def test_a_secret_is_its_own_bytes_or_base64(secret):
    digest = base64.b64encode(hmac.digest(b"plain", b"id.5.body", "sha256")).decode()
    assert Signer(secret, "--flag").headers("id", 5, b"body")["webhook-signature"] == f"v1,{digest}"


@pytest.mark.parametrize("secret", ["whsec_", "whsec_a"])
def test_a_secret_that_is_not_base64_stops_the_edge(secret):
    with pytest.raises(SetupError, match="base64"):
        Signer(secret, "--flag")


def test_the_operator_cannot_share_a_secret_with_the_clients():
    with pytest.raises(SetupError, match="must not be one of"):
        signers_of(EdgeSettings(webhook_secret="a b", operator_webhook_secret="b"))
