"""Which addresses a client's webhook may have, and what is sent with it."""

import ipaddress
import os
import re
import socket
from contextlib import suppress

from aiohttp.abc import AbstractResolver, ResolveResult
from yarl import URL

from runwire.errors import SetupError
from runwire.project.config import WebhooksSection

_VARIABLE = re.compile(r"\$\{\{\s*env\.(\w+)\s*\}\}")
# These IPv6 ranges carry an IPv4 address, which can be a private one.
_TRANSLATED = [ipaddress.ip_network(net) for net in ("64:ff9b::/96", "2002::/16", "::/96")]


class ForbiddenAddress(OSError):
    pass


class WebhookRules:
    def __init__(self, declared: WebhooksSection, *, disabled: bool = False) -> None:
        self._url = declared.url
        self.disabled = disabled
        """The project has `http.disable_webhooks`. A run that names a webhook then sends none."""
        headers = {
            name: _VARIABLE.sub(lambda match: _variable(match[1], declared.env_prefix), value)
            for name, value in declared.headers.items()
        }
        # They are often secrets. With no list of hosts, any client could have them sent to itself.
        self.headers = headers if declared.url.allowed_domains else {}

    def problem_with(self, text: str) -> str | None:
        """What can be said without resolving the name. `GuardedResolver` checks the rest."""
        rules = self._url
        if len(text) > rules.max_url_length:
            return f"It is longer than {rules.max_url_length} characters."
        try:
            url = URL(text)
            host, port = (url.raw_host or "").lower().rstrip("."), url.port
        except ValueError:
            return "It is not a URL."
        if url.scheme not in ("http", "https") or not host:
            return "It must be a whole URL, such as https://example.com/hook."
        if rules.require_https and url.scheme != "https":
            return (
                "It must use HTTPS, unless the project sets `webhooks.url.require_https` to false."
            )
        if rules.allowed_ports and port not in rules.allowed_ports:
            return "Its port is not in the project's `webhooks.url.allowed_ports`."
        if rules.allowed_domains and not any(
            _is_in(host, domain) for domain in rules.allowed_domains
        ):
            return "Its host is not in the project's `webhooks.url.allowed_domains`."
        address = "127.0.0.1" if host.rpartition(".")[2] == "localhost" else _literal(host)
        if address and not self.allows(address):
            return (
                "Its address is not public. `webhooks.url.disable_loopback: false` allows loopback."
            )
        return None

    def allows(self, text: str) -> bool:
        address = ipaddress.ip_address(text)
        address = getattr(address, "ipv4_mapped", None) or address
        if address.is_loopback:
            return not self._url.disable_loopback
        is_translated = any(address in network for network in _TRANSLATED)
        return address.is_global and not (address.is_multicast or is_translated)


class GuardedResolver(AbstractResolver):
    """Checks the very addresses that are dialled, so a name cannot change after its check."""

    def __init__(self, rules: WebhookRules, inner: AbstractResolver) -> None:
        self._rules, self._inner = rules, inner

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        addresses = await self._inner.resolve(host, port, family)
        if not all(self._rules.allows(resolved["host"]) for resolved in addresses):
            raise ForbiddenAddress(0, "it resolves to an address that is not public")
        return addresses

    async def close(self) -> None:
        await self._inner.close()


def _literal(host: str) -> str | None:
    """The address that a host is, in any form that needs no resolver, such as 2130706433."""
    with suppress(ValueError):
        return str(ipaddress.ip_address(host))
    with suppress(OSError, ValueError):
        return socket.inet_ntoa(socket.inet_aton(host))
    return None


def _is_in(host: str, pattern: str) -> bool:
    pattern = pattern.lower()
    return host.endswith(pattern[1:]) if pattern.startswith("*.") else host == pattern


def _variable(name: str, prefix: str) -> str:
    if not name.startswith(prefix) or name not in os.environ:
        raise SetupError(
            f"`webhooks.headers` names {name}. It must be set, and start with {prefix}."
        )
    return os.environ[name]
