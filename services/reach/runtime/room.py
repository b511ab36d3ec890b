"""Whether the record has room. Calls are refused before it runs out, so that none is lost."""

import logging
import shutil
from pathlib import Path

import nats.errors

from reach.contracts import subjects
from reach.contracts.codes import Code, ReachError, Unreachable
from reach.contracts.limits import MIB
from reach.runtime.bus import Bus
from reach.runtime.registry import Registry

log = logging.getLogger(__name__)

# Of a limit that NATS enforces, the rest is left to the calls under way and to the refusals.
_USABLE_SHARE = 0.9


class Room:
    def __init__(self, bus: Bus, registry: Registry, data: Path) -> None:
        self._jetstream = bus.jetstream
        self._registry = registry
        self._data = data
        self._lack: str | None = None

    def require(self) -> None:
        if self._lack:
            raise ReachError(
                Code.UNAVAILABLE,
                "The gateway has no room left for its audit record, so the call was not run. "
                "An operator must free some disk space.",
                retry_after_ms=10_000,
            )

    async def measure(self) -> None:
        try:
            lack = self._lack_on_disk() or await self._lack_in_stream()
        except nats.errors.Error as error:
            raise Unreachable("its storage") from error
        if lack != self._lack:
            log.warning(f"Refusing calls: {lack}." if lack else "The audit has room again.")
        self._lack = lack

    def _lack_on_disk(self) -> str | None:
        least = self._registry.catalog.project.audit.min_free_mb
        if self._data.is_dir() and shutil.disk_usage(self._data).free < least * MIB:
            return f"the disk of {self._data} has less free than audit.min_free_mb"
        return None

    async def _lack_in_stream(self) -> str | None:
        most = self._registry.catalog.project.audit.max_stream_mb
        stream = await self._jetstream.stream_info(subjects.AUDIT_STREAM)
        if most and stream.state.bytes >= most * MIB:
            return "the audit stream has reached audit.max_stream_mb"
        for used, limit in (
            (stream.state.bytes, stream.config.max_bytes),
            (stream.state.messages, stream.config.max_msgs),
        ):
            if limit and 0 < limit * _USABLE_SHARE <= used:
                return "the audit stream is nearly at the limit that NATS sets for it"
        return None
