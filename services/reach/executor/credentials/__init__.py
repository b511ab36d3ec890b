"""What a connector presents upstream: keys, tokens and the caller's identity."""

from reach.executor.credentials.credential import Credential
from reach.executor.credentials.source import Credentials

__all__ = ["Credential", "Credentials"]
