"""What a process shows to NATS, and what it trusts."""

import ssl
from pathlib import Path
from typing import Any

from nats.errors import SecureConnWantedError

from runwire.protocol.errors import SetupError
from runwire.settings import LinkSettings


def credentials(settings: LinkSettings) -> dict[str, Any]:
    """Options for the driver."""
    for name in ("nats_creds", "nats_ca", "nats_cert", "nats_key"):
        if (path := getattr(settings, name)) and not Path(path).is_file():
            raise SetupError(f"--{name.replace('_', '-')}: there is no file {path}.")
    if settings.nats_creds and b"NKEY SEED" not in Path(settings.nats_creds).read_bytes():
        raise SetupError(f"--nats-creds: {settings.nats_creds} is not a NATS credentials file.")
    options: dict[str, Any] = {
        "token": settings.nats_token.strip() or None,
        "user_credentials": settings.nats_creds or None,
    }
    if settings.nats_ca or settings.nats_cert:
        try:
            options["tls"] = ssl.create_default_context(cafile=settings.nats_ca or None)
            if settings.nats_cert:
                options["tls"].load_cert_chain(settings.nats_cert, settings.nats_key or None)
        except OSError as error:
            raise SetupError(f"Cannot read --nats-ca, --nats-cert or --nats-key: {error}") from None
    return options


def mend_for(error: Exception) -> str | None:
    """For a failure to connect that waiting will not cure."""
    if isinstance(error, ssl.SSLError | SecureConnWantedError):
        return "Check the server's TLS, and --nats-ca, --nats-cert and --nats-key."
    if "authorization violation" in str(error).lower():
        return "Check the user and password in --nats, --nats-token or --nats-creds."
    return None
