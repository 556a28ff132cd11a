"""Credentials and TLS settings for NATS."""

import ssl
from pathlib import Path
from typing import Any

from nats.errors import SecureConnWantedError
from nats.protocol.parser import AUTHORIZATION_VIOLATION

from runwire.errors import SetupError
from runwire.settings import ConnectionSettings


def credentials(settings: ConnectionSettings) -> dict[str, Any]:
    """Build the options that nats-py's `connect` takes."""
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


def hint_for(error: Exception) -> str | None:
    """Say what to check if an error in connecting is one that waiting will not cure."""
    if isinstance(error, ssl.SSLError | SecureConnWantedError):
        return "Check the server's TLS, and --nats-ca, --nats-cert and --nats-key."
    # The NATS protocol identifies this error by a fixed text, and has no code for it.
    if AUTHORIZATION_VIOLATION in str(error).lower():
        return "Check the user and password in --nats, --nats-token or --nats-creds."
    return None
