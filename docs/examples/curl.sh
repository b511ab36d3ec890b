#!/bin/sh
# Lists an agent's tools and calls one. Needs REACH_URL and REACH_KEY.
set -eu

curl -sS "$REACH_URL/v1/tools?format=openai" -H "Authorization: Bearer $REACH_KEY"
echo

# The key makes the retries safe: a write runs at most once for it.
curl -sS --retry 3 "$REACH_URL/v1/exec" \
    -H "Authorization: Bearer $REACH_KEY" \
    -H "Idempotency-Key: example-$(date +%s)-$$" \
    -H "Content-Type: application/json" \
    -d '{"tool": "days_between", "args": {"start": "2025-01-01", "end": "2025-03-01"}}'
echo
