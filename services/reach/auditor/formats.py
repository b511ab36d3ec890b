"""An event as a spreadsheet's row, and as a SIEM's record."""

import csv
import io
from collections.abc import Iterable
from datetime import datetime
from typing import Any

from reach.auditor.entries import milliseconds
from reach.contracts import wire
from reach.contracts.codes import SUCCESSES, Code

CSV_COLUMNS = (
    *("seq", "time", "event_id", "kind", "final", "trace_id", "call_id", "session_id", "agent"),
    *("user_id", "tenant_id", "operator", "via", "tool", "version", "effect", "code", "error_msg"),
    *("reason", "args", "sent_args", "repairs", "rule", "rights", "approval", "attempts", "ms"),
    *("stages", "tokens_before", "tokens_after", "cost", "currency", "result_hash", "detail"),
)
_FORMULA_STARTS = tuple("=+-@＝＋－＠")

_OCSF_VERSION = "1.3.0"
_API_ACTIVITY = 6003
_ACTIVITIES = {"read": (2, "Read"), "write": (3, "Update"), "destructive": (4, "Delete")}
_MAPPED = ("seq", "time", "event_id", "kind", "tool", "code", "error_msg", "args", "ms")
_ALARMING = (Code.FORBIDDEN, Code.REJECTED, Code.UNAUTHENTICATED, Code.OUTCOME_UNKNOWN)


def _cell(value: Any) -> str:
    if not isinstance(value, str):
        return "" if value is None else wire.encode(value).decode()
    # A spreadsheet would run such text as a formula, also after leading blanks.
    is_formula = value.lstrip().startswith(_FORMULA_STARTS) or value.startswith(("\t", "\r", "\n"))
    return f"'{value}" if is_formula else value


def as_csv(events: Iterable[dict[str, Any]], *, header: bool) -> str:
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_ALL)
    if header:
        writer.writerow(CSV_COLUMNS)
    writer.writerows([_cell(event.get(name)) for name in CSV_COLUMNS] for event in events)
    return text.getvalue()


def as_ocsf(event: dict[str, Any]) -> dict[str, Any]:
    """The class API Activity. What OCSF has no place for goes under `unmapped`."""
    code, is_call = event.get("code"), event["kind"] in ("call", "sent")
    activity, activity_name = _ACTIVITIES.get(
        event.get("effect", "") if is_call else "", (99, event["kind"])
    )
    agent, operator = event.get("agent"), event.get("operator")
    user = operator or event.get("user_id")
    failed = code is not None and code not in SUCCESSES and event.get("final", False)
    return _stated(
        category_uid=6,
        category_name="Application Activity",
        class_uid=_API_ACTIVITY,
        class_name="API Activity",
        activity_id=activity,
        activity_name=activity_name,
        type_uid=_API_ACTIVITY * 100 + activity,
        time=milliseconds(datetime.fromisoformat(event["time"])),
        duration=round(event["ms"]) if "ms" in event else None,
        severity_id=3 if code in _ALARMING else 2 if failed else 1,
        status_id=0 if code == Code.OUTCOME_UNKNOWN else 2 if failed else 1,
        status_code=code,
        status_detail=event.get("error_msg"),
        metadata=_stated(
            version=_OCSF_VERSION,
            product={"name": "Agent-Reach", "vendor_name": "Agent-Reach"},
            uid=event["event_id"],
            sequence=event["seq"],
            event_code=event["kind"],
            correlation_uid=event.get("trace_id"),
            tenant_uid=event.get("tenant_id"),
        ),
        actor=_stated(
            app_name=agent or "Agent-Reach",
            user={"name": user, "uid": user} if user else None,
            session={"uid": event["session_id"]} if "session_id" in event else None,
        ),
        api=_stated(
            operation=event.get("tool") or event["kind"],
            request=_stated(uid=event.get("call_id", event["event_id"]), data=event.get("args")),
        ),
        src_endpoint={"name": operator or agent or "Agent-Reach"},
        unmapped={name: value for name, value in event.items() if name not in _MAPPED},
    )


def _stated(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}
