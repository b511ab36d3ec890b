"""Turns the servers in an MCP client's configuration into connectors, and lifts their secrets."""

import os
import re
from collections.abc import Container, Mapping
from itertools import chain, count
from pathlib import Path
from typing import Any

from pydantic import AliasChoices, BaseModel, ConfigDict, Field

from reach.core.discretion import Discretion
from reach.project.secrets import lift_secrets

# `${NAME}`, as the clients variously write it.
_REFERENCE = re.compile(r"\$\{(?:env:|input:)?([A-Za-z_][\w-]*)(?::-([^}]*))?\}", re.ASCII)
_LOOKS_RANDOM = re.compile(r"(?=[A-Za-z-]{0,40}\d)(?=[\d-]{0,40}[A-Za-z])[A-Za-z\d-]{24}")


class Server(BaseModel):
    model_config = ConfigDict(extra="allow", coerce_numbers_to_str=True)

    command: str | None = None
    args: list[str] = []
    env: dict[str, str | bool] = {}
    cwd: str | None = None
    url: str | None = Field(None, validation_alias=AliasChoices("url", "serverUrl", "httpUrl"))
    headers: dict[str, str] = {}
    type: str | None = Field(None, validation_alias=AliasChoices("type", "transport"))
    disabled: bool = False
    include: list[str] = Field([], validation_alias="includeTools")
    exclude: list[str] = Field([], validation_alias=AliasChoices("excludeTools", "disabledTools"))


class ClientConfig(BaseModel):
    servers: dict[str, Server] = Field(validation_alias=AliasChoices("mcpServers", "servers"))


class Conversion:
    """`home` is the folder of the client's file, and `taken` the variables that .env has."""

    def __init__(self, home: Path, environment: Mapping[str, str], taken: Container[str]) -> None:
        self.connectors: dict[str, dict[str, Any]] = {}
        self.secrets: dict[str, str] = {}
        self.notes: list[str] = []
        self._home = home
        self._environment = {"userHome": str(Path.home()), **environment}
        self._taken = taken

    def add(self, title: str, server: Server) -> None:
        if server.disabled or not (server.command or server.url):
            why = "it is disabled" if server.disabled else "it has no command and no url"
            self.notes.append(f"Left out '{title}': {why}.")
            return
        if server.model_extra:
            self.notes.append(f"Not carried over from '{title}': {', '.join(server.model_extra)}.")
        plain = re.sub(r"[^A-Za-z0-9_-]+", "_", title).strip("_-")[:30]
        name = _unused(plain if plain[:1].isalpha() else f"mcp{plain}", self.connectors)
        way = self._child(name, server) if server.command else self._remote(name, server)
        fields = {"type": "mcp", **way, "include": server.include, "exclude": server.exclude}
        self.connectors[name] = {field: value for field, value in fields.items() if value}

    def _child(self, name: str, server: Server) -> dict[str, Any]:
        words = [str(server.command), *server.args]
        lifted = lift_secrets({"connectors": {name: {"command": words}}})[0]["connectors"][name]
        command = [
            self._text(word, f"{name}_arg{n}", server, is_secret=word != lifted["command"][n])
            for n, word in enumerate(words)
        ]
        env = {
            key: self._text(
                str(value).lower() if type(value) is bool else str(value), f"{name}_{key}", server
            )
            for key, value in server.env.items()
        }
        is_relative = any(_is_in(self._home, word) for word in words)
        cwd = self._home / Path(server.cwd or "").expanduser() if server.cwd or is_relative else ""
        return {"command": command, "env": env, "cwd": str(cwd)}

    def _remote(self, name: str, server: Server) -> dict[str, Any]:
        url = str(server.url)
        headers = {k: self._text(v, f"{name}_{k}", server) for k, v in server.headers.items()}
        return {
            "url": self._text(url, f"{name}_url", server, is_secret=bool({"?", "@"} & set(url))),
            "headers": headers,
            "transport": "sse" if server.type == "sse" else None,
        }

    def _text(self, text: str, place: str, server: Server, *, is_secret: bool = True) -> str:
        """What reach.yaml says for it: the text itself, or the variable in .env that holds it."""
        parts, start = [], 0
        for match in _REFERENCE.finditer(text):
            if match[1] not in server.env:  # such a one is for the server itself to expand
                parts.append(self._literal(text[start : match.start()], place, is_secret))
                parts.append(self._reference(match[1], match[2]))
                start = match.end()
        return "".join([*parts, self._literal(text[start:], place, is_secret)])

    def _literal(self, text: str, place: str, is_secret: bool) -> str:
        looks_random = _LOOKS_RANDOM.search(text) and not text.startswith(("/", "~", "."))
        if text and (is_secret or looks_random or Discretion(()).prose(text) != text):
            return self._keep(place, text)
        return text.replace("${", "$${")

    def _reference(self, name: str, default: str | None) -> str:
        # A desktop client does not start the gateway with this shell's environment.
        if value := self._environment.get(name) or default:
            return self._keep(name, value)
        if default is not None:
            return ""
        variable = name.replace("-", "_")
        self.notes.append(f"Set {variable} in .env: the client's file only refers to it.")
        return f"${{{variable}}}"

    def _keep(self, place: str, value: str) -> str:
        # The prefix keeps a variable of the user's shell from overriding it.
        wanted = "MCP_" + re.sub(r"[^A-Z0-9]+", "_", place.upper())
        variable = _unused(wanted, self.secrets, self._taken)
        self.secrets[variable] = value
        return f"${{{variable}}}"


def _unused(name: str, *taken: Container[str]) -> str:
    candidates = chain([name], (f"{name}_{n}" for n in count(2)))
    return next(name for name in candidates if not any(name in names for names in taken))


def _is_in(folder: Path, word: str) -> bool:
    return bool(word) and not os.path.isabs(word) and os.path.exists(folder / word)
