"""Who may sign in to NATS, and which subjects each may use."""

import base64
import hashlib
from functools import cache
from typing import Any

import bcrypt

from reach.contracts import subjects
from reach.contracts.audit_queries import REPLAY_PREFIX
from reach.project.loader import Project

# No agent or operator can have this name.
SERVICE_USER = "reach.service"

_ACCOUNT = "REACH"
_ANSWERS = [f"$JS.ACK.{subjects.AUDIT_STREAM}.>", f"$JS.FC.{subjects.AUDIT_STREAM}.>"]
_REQUESTS = ["$JS.API.>", *_ANSWERS]
_DELIVERIES = ["_INBOX.>", f"{REPLAY_PREFIX}>"]
# There is no way to list consumers, so the auditors' own, with their random names, are safe.
_AUDIT_READING = [
    f"$JS.API.{operation}"
    for stream in [subjects.AUDIT_STREAM]
    for operation in (
        "INFO",
        "STREAM.NAMES",
        f"STREAM.INFO.{stream}",
        f"STREAM.MSG.GET.{stream}",
        f"CONSUMER.CREATE.{stream}",
        f"CONSUMER.CREATE.{stream}.>",
        f"CONSUMER.DURABLE.CREATE.{stream}.*",
        f"CONSUMER.INFO.{stream}.*",
        f"CONSUMER.DELETE.{stream}.*",
        f"CONSUMER.MSG.NEXT.{stream}.*",
    )
] + _ANSWERS


@cache
def _password_hash(name: str, key: str) -> str:
    # Keys are long and random, so the lowest cost will do. A steady salt keeps the file steady.
    salt = base64.b64encode(hashlib.sha256(name.encode()).digest(), b"./")[:21]
    return bcrypt.hashpw(key.encode()[:72], b"$2a$04$%b." % salt).decode()


def _user(name: str, key: str, publish: list[str], subscribe: list[str]) -> dict[str, Any]:
    rights = {"publish": {"allow": publish}, "subscribe": {"allow": subscribe}}
    return {"user": name, "password": _password_hash(name, key), "permissions": rights}


def nats_accounts(project: Project, service_password: str) -> dict[str, Any]:
    """Readers of the audit have an account of their own.

    NATS answers to whatever reply subject a request names. In the services' account, a reader
    could so have the server itself write to the stream, or delete it.
    """
    users = [{"user": SERVICE_USER, "password": _password_hash(SERVICE_USER, service_password)}]
    readers = []
    for name, key in project.keys.items():
        operator = project.snapshot.operators.get(name)
        if operator is None:
            users.append(
                _user(name, key, [subjects.call(name, "*")], [f"{subjects.replies(name)}.>"])
            )
        elif "audit" in operator.can and operator.tenant is None:
            readers.append(_user(name, key, _AUDIT_READING, _DELIVERIES))
    exports = [{"service": subject, "response_type": "stream"} for subject in _REQUESTS]
    exports += [{"stream": subject} for subject in _DELIVERIES]
    imports = [
        {kind: {"account": _ACCOUNT, "subject": subject}}
        for kind, shared in (("service", _REQUESTS), ("stream", _DELIVERIES))
        for subject in shared
    ]
    return {
        _ACCOUNT: {"jetstream": "enabled", "users": users, "exports": exports},
        "REACH_READERS": {"users": readers, "imports": imports},
    }
