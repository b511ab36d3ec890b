"""Follows the job that an HTTP 202 starts, to its end. Nothing here can start it again."""

import asyncio
import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Literal

from reach.contracts.codes import Code
from reach.contracts.http import PATH_ARGUMENT, JobRules
from reach.contracts.messages import Progress
from reach.executor.connectors.base import Delivery, ToolFailure
from reach.executor.web.answers import (
    MISSING,
    error_text,
    json_of,
    payload_of,
    pick,
    retry_after_ms,
)
from reach.executor.web.exchange import Exchange, on_origin
from reach.executor.web.redaction import redact_text
from reach.executor.web.styles import as_text, escape
from reach.executor.web.transport import Outgoing, Reply

_POLL_PATIENCE_SECONDS = 30
_SHORTEST_WAIT_SECONDS = 0.05
_UNFINISHED = {
    *("accepted", "created", "new", "notstarted", "pending", "queued", "scheduled", "submitted"),
    *("waiting", "starting", "started", "active", "executing", "inprogress", "processing"),
    *("running", "working"),
}


async def follow_job(
    exchange: Exchange, accepted: Reply, rules: JobRules, report: Callable[[Progress], None]
) -> Reply:
    """The reply that holds the result."""
    reply, url, told = accepted, _job_url(accepted, rules), None
    while True:
        job = json_of(payload_of(reply))
        state = "running" if reply is accepted else _state(reply, job, rules)
        if state == "failed":
            message = f"The job failed: {error_text(reply, exchange.secrets)}"
            raise ToolFailure(Code.TOOL_ERROR, message, Delivery.ANSWERED)
        if state == "done":
            return reply
        if (progress := _progress(job, rules, exchange.secrets)) != told:
            report(told := progress)
        await _pause(retry_after_ms(reply), rules)
        reply = await _poll(exchange, url, rules)


def result_url(finished: Reply, rules: JobRules) -> str | None:
    return rules.result_url and _filled(rules.result_url, json_of(payload_of(finished)))


def _job_url(accepted: Reply, rules: JobRules) -> str:
    headers = accepted.headers
    if rules.url:
        location = _filled(rules.url, json_of(payload_of(accepted)))
    else:
        location = headers.get("Operation-Location") or headers.get("Location")
    if not location:
        raise NowhereToFollow("it gave no address to follow")
    try:
        return on_origin(accepted, location)
    except ToolFailure:
        raise NowhereToFollow("its address is on another origin") from None


class NowhereToFollow(Exception):
    """The job was accepted, and that is all that can be known."""


def _filled(template: str, job: Any) -> str | None:
    """A template that is one `{field}` takes that field as the whole URL."""
    values = {path: pick(job, path) for _, path in PATH_ARGUMENT.findall(template)}
    if any(value is MISSING or value is None for value in values.values()):
        return None
    if whole := PATH_ARGUMENT.fullmatch(template):
        return as_text(values[whole[2]])
    return PATH_ARGUMENT.sub(lambda hole: escape(as_text(values[hole[2]])), template)


def _state(reply: Reply, job: Any, rules: JobRules) -> Literal["running", "done", "failed"]:
    status, said = reply.status, pick(job, rules.status)
    if said is MISSING or reply.is_result:
        return "running" if status == 202 else "done"
    word = _word(said)
    if word in map(_word, rules.failed):
        return "failed"
    if rules.done:
        return "done" if word in map(_word, rules.done) else "running"
    return "running" if status == 202 or word in _UNFINISHED else "done"


def _word(value: Any) -> str:
    return "".join(filter(str.isalnum, as_text(value).lower()))


def _progress(job: Any, rules: JobRules, secrets: tuple[str, ...]) -> Progress:
    texts = (pick(job, rules.message), pick(job, rules.status))
    message = next((redact_text(text, secrets) for text in texts if isinstance(text, str)), None)
    done, total = _number(pick(job, rules.progress)), _number(pick(job, rules.total))
    return Progress(done or 0, total, message and message[:500])


def _number(value: Any) -> float | None:
    with suppress(ValueError):
        if math.isfinite(number := float(str(value).removesuffix("%"))):
            return number
    return None


async def _pause(asked_ms: int | None, rules: JobRules) -> None:
    seconds = rules.every if asked_ms is None else asked_ms / 1000
    await asyncio.sleep(max(seconds, _SHORTEST_WAIT_SECONDS))


async def _poll(exchange: Exchange, url: str, rules: JobRules) -> Reply:
    """Outlasts the upstream's passing faults. Only the call's deadline ends the trying."""
    was_refused = False
    while True:
        wait_ms = None
        try:
            async with asyncio.timeout(_POLL_PATIENCE_SECONDS):
                reply = await exchange.send(Outgoing("GET", url, {}))
            if not reply.fault or reply.fault.code is Code.TOO_LARGE:
                return reply
        except ToolFailure as failure:
            if not failure.transient or (was_refused and failure.status == 401):
                message = f"The job was started, but can't be followed. {failure.message}"
                raise ToolFailure(Code.TOOL_ERROR, message, Delivery.UNKNOWN) from None
            was_refused, wait_ms = failure.status == 401, failure.retry_after_ms
        except TimeoutError:
            pass
        await _pause(wait_ms, rules)
