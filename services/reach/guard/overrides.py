"""Keeps the runtime rules in the registry: an operator's changes, and those that edits end."""

from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from typing import Any

import nats.errors
from nats.js.errors import KeyNotFoundError, KeyWrongLastSequenceError
from pydantic import ValidationError

from reach.contracts import wire
from reach.contracts.audit import new_event
from reach.contracts.codes import Code, ReachError, Unreachable
from reach.contracts.names import did_you_mean
from reach.contracts.overrides import CHANGEABLE, FORMAT, Override, Overrides, RuleChange
from reach.contracts.tools import Tool
from reach.core.catalog import Catalog
from reach.core.conditions import condition_faults
from reach.core.overrides import in_force, overridden, stamp_of
from reach.core.reach_map import named_tool
from reach.runtime.bus import insist
from reach.runtime.registry import RULES
from reach.runtime.storage import REGISTRY_BUCKET
from reach.runtime.worker import Worker

Rules = dict[str, Override]


def _bad(message: str) -> ReachError:
    return ReachError(Code.BAD_REQUEST, message)


def changed_rules(catalog: Catalog, tool: Tool, change: RuleChange, stored: Rules) -> Rules:
    """The tool's rules after the change. `tool` is as its files give it."""
    rules, now = in_force(tool, stored), datetime.now(UTC)
    for field, value in change.fields.items():
        if field in Tool.model_fields and field not in CHANGEABLE:
            raise _bad(f"'{field}' can only be changed in the project's files.")
        if field not in CHANGEABLE:
            raise _bad(f"'{field[:128]}' is not a rule.{did_you_mean(field, CHANGEABLE)}")
        if value is None:
            rules.pop(field, None)
        else:
            rules[field] = Override(value, change.operator, now, stamp_of(tool, field))
    try:
        result = overridden(tool, rules)
    except ValidationError as error:
        raise _bad("; ".join(f"{f['loc'][0]}: {f['msg']}" for f in error.errors())) from None
    for field, cause in condition_faults(result):
        raise _bad(f"{field}: {cause}")
    for other in result.fallback if "fallback" in change.fields else ():
        if other == tool.name or other not in catalog.tools:
            raise _bad(f"fallback: '{other}' is not another tool.")
    return rules


class RuleKeeper:
    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self._registry = worker.registry
        worker.registry.on_change(self._notice_edits)

    async def change(self, change: RuleChange) -> int:
        """Returns the registry's revision from which the change holds."""
        catalog = self._registry.catalog
        tool = catalog.originals.get(change.tool) or named_tool(catalog, change.tool)
        revision = await self._update(tool.name, partial(changed_rules, catalog, tool, change))
        if revision:
            before = catalog.tools[tool.name].model_dump(include=set(change.fields))
            await self._record(tool, change.operator, {"set": change.fields, "before": before})
        return revision

    def _notice_edits(self, catalog: Catalog) -> None:
        for name, tool in catalog.originals.items():
            stored = wire.decode(self._registry.section(RULES)[name], Overrides).fields
            if lapsed := {f: r for f, r in stored.items() if f not in catalog.overrides[name]}:
                self._worker.background(insist(partial(self._drop, tool, lapsed), 60))

    async def _drop(self, tool: Tool, lapsed: Rules) -> None:
        """They no longer apply. Removing them keeps an undone edit from bringing them back."""

        def without_lapsed(stored: Rules) -> Rules:
            return {field: rule for field, rule in stored.items() if lapsed.get(field) != rule}

        if await self._update(tool.name, without_lapsed):
            await self._record(tool, None, {"ended_by_edit": sorted(lapsed)})

    async def _update(self, tool: str, edit: Callable[[Rules], Rules]) -> int:
        """A compare-and-set, so that no change undoes another. 0 if there was nothing to do."""
        try:
            bucket = await self._worker.bus.jetstream.key_value(REGISTRY_BUCKET)
            while True:
                key, stored, revision = f"{RULES}.{tool}", {}, 0
                try:
                    entry = await bucket.get(key)
                except KeyNotFoundError:
                    pass
                else:
                    revision = entry.revision or 0
                    stored = wire.decode(entry.value, Overrides).fields if entry.value else {}
                if (rules := edit(stored)) == stored:
                    return 0
                try:
                    value = wire.encode(Overrides(FORMAT, rules)) if rules else b""
                    return await bucket.update(key, value, revision)
                except KeyWrongLastSequenceError:
                    continue
        except nats.errors.Error as error:
            raise Unreachable("its registry") from error

    async def _record(self, tool: Tool, operator: str | None, detail: dict[str, Any]) -> None:
        event = new_event("rule", tool=tool.name, operator=operator, detail=detail)
        await insist(partial(self._worker.audit.record, event), 10)
