"""Passes the caller's OpenTelemetry span on to the gateway."""

import sys


def trace_headers() -> dict[str, str] | None:
    # A program that has not imported OpenTelemetry has no span, and should not pay for the import.
    trace = sys.modules.get("opentelemetry.trace")
    if trace is None or not (span := trace.get_current_span().get_span_context()).is_valid:
        return None
    return {"traceparent": f"00-{span.trace_id:032x}-{span.span_id:016x}-{span.trace_flags:02x}"}
