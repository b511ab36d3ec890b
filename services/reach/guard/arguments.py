"""Checks a call's arguments against its tool's schema."""

from typing import Any

import msgspec

from reach.contracts import wire
from reach.contracts.codes import Code, ReachError
from reach.contracts.tools import Tool
from reach.core.formats.renaming import with_own_names
from reach.core.schemas import input_validator
from reach.guard.intake import check_depth, too_deep


def checked_arguments(tool: Tool, sent: dict[str, Any] | str | None) -> dict[str, Any]:
    args: dict[str, Any] = with_own_names(
        tool, _from_text(sent) if isinstance(sent, str) else sent or {}
    )
    validator = input_validator(tool)
    if not validator.is_valid(args):
        faults = "; ".join(error.message[:200] for error in validator.iter_errors(args))
        raise ReachError(Code.BAD_ARGS, f"Wrong arguments for '{tool.name}': {faults}.")
    if taken := tool.inject.keys() & args.keys():
        raise ReachError(Code.BAD_ARGS, f"Leave out {', '.join(taken)}: the gateway sets it.")
    return args


def _from_text(text: str) -> Any:
    try:
        args = wire.parse(text.strip() or "{}")
    except RecursionError:
        raise too_deep() from None
    except msgspec.DecodeError as error:
        raise ReachError(Code.BAD_ARGS, f"The arguments are not valid JSON ({error}).") from None
    check_depth(args)
    return args
