"""What one request carries to prove itself."""

import base64
import re
import string
from dataclasses import dataclass, field
from urllib.parse import quote

from reach.contracts.credentials import BasicAuth, BearerAuth, KeyAuth

_SECRET_HEADER = re.compile(r"auth|key|token|secret|cookie|passw|signature|credential", re.I)
_KEPT_IN_HEADER = string.punctuation.replace("%", "")


@dataclass(frozen=True, slots=True, repr=False)
class Credential:
    headers: dict[str, str] = field(default_factory=dict)
    query: dict[str, str] = field(default_factory=dict)
    # The texts that must not come back in an answer.
    secrets: tuple[str, ...] = ()
    # Set where a refusal can be mended by fetching another token: its identity, and the token.
    renewable: tuple[bytes, str] | None = None

    def __or__(self, other: "Credential") -> "Credential":
        return Credential(
            self.headers | other.headers,
            self.query | other.query,
            self.secrets + other.secrets,
            other.renewable or self.renewable,
        )


def fixed_credential(auth: BearerAuth | BasicAuth | KeyAuth) -> Credential:
    match auth:
        case BearerAuth(token=token):
            return Credential(
                {"Authorization": f"Bearer {token.strip()}"}, secrets=(token.strip(),)
            )
        case BasicAuth(username=username, password=password):
            return basic_credential(username, password)
        case KeyAuth(type="header", name=name, value=value):
            return Credential({name: value}, secrets=_header_secrets(value))
        case KeyAuth(name=name, value=value):
            return Credential(query={name: value}, secrets=(value,))


def basic_credential(username: str, password: str) -> Credential:
    pair = base64.b64encode(f"{username}:{password}".encode()).decode()
    # An API that takes its key as the user name leaves the password empty.
    return Credential({"Authorization": f"Basic {pair}"}, secrets=(pair, password or username))


def configured_headers(headers: dict[str, str]) -> Credential:
    secret = (value for name, value in headers.items() if _SECRET_HEADER.search(name))
    return Credential(headers, secrets=tuple(s for v in secret for s in _header_secrets(v)))


def identity_text(value: str) -> str:
    """An id as a header value. Ids are any text, and two different ones must never look alike."""
    # Servers trim the spaces around a value.
    return quote(value, safe=_KEPT_IN_HEADER + (" " if value == value.strip() else ""))


def _header_secrets(value: str) -> tuple[str, ...]:
    """The value, and what follows a scheme such as `Token `."""
    return value, value.rpartition(" ")[2]
