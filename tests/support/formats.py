"""One tool file in each of the two other formats."""

CAPABILITY = """\
capability:
  id: parcel-book
  name: 预约取件
  semantic:
    description: 请快递员上门取件
    keywords: [快递, 取件]
  contract:
    endpoint: /v2/pickups
    protocol: HTTP/REST
    method: POST
    auth_type: bearer
    timeout_ms: 9000
    retry: {times: 1, backoff: fixed}
    content_type: application/x-www-form-urlencoded
  availability: {health_score: 0.0, status: pending}
  cost: {avg_latency_ms: 300, token_consumption: 80, currency: EUR, per_call_charge: 1.50}
  sensitivity:
    data_domain: [logistics]
    allowed_roles: [dispatcher]
    approval_required: false
"""

HANDLER = """\
name: shift_note
description: 写一条交班记录
input_schema:
  type: {type: string, enum: [早班, 晚班]}
  ward: {type: string, required: true}
handler: notes.shifts.write
permissions: {allowed_actions: ["write:notes"], rate_limit: 7, max_retries: 1}
visibility: [assistant]
"""

HANDLER_CODE = {"notes/shifts.py": "def write(ward, type='早班'):\n    return f'{ward} {type}'\n"}
