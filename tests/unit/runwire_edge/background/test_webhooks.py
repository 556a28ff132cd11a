"""The keys that sign webhooks."""

import base64
import hmac
from datetime import UTC, datetime

import pytest

from runwire.errors import SetupError
from runwire_edge.background.webhooks import signer_of


@pytest.mark.parametrize(
    "secret", ["plain text", "whsec_" + base64.b64encode(b"plain text").decode()]
)
def test_a_secret_is_its_own_bytes_or_base64(secret):
    digest = base64.b64encode(hmac.digest(b"plain text", b"id.5.body", "sha256")).decode()
    assert signer_of(secret).sign("id", datetime.fromtimestamp(5, UTC), b"body") == f"v1,{digest}"


@pytest.mark.parametrize("secret", ["whsec_", "whsec_a"])
def test_a_secret_that_is_not_base64_stops_the_edge(secret):
    with pytest.raises(SetupError, match="base64"):
        signer_of(secret)
