"""A call over plain NATS, with no SDK. Needs NATS_URL (see .reach/run.json) and REACH_KEY."""

import asyncio
import json
import os
import uuid

import nats

AGENT = "assistant"


async def call(connection, tool, args):
    # The call_id stays the same in each resend, so that a write runs at most once.
    body = json.dumps({"args": args, "call_id": uuid.uuid4().hex}).encode()
    inbox = await connection.subscribe(connection.new_inbox())
    headers, silences = None, 0
    try:
        while silences < 15:
            await connection.publish(f"reach.call.{AGENT}.{tool}", body, inbox.subject, headers)
            headers, silences = {"Reach-Resend": "1"}, silences + 1
            try:
                async with asyncio.timeout(2):
                    while not (reply := await inbox.next_msg(None)).data:
                        if not reply.headers:  # "still at work"; with headers, "nobody listens"
                            silences = 0
                    return json.loads(reply.data)
            except TimeoutError:
                continue
        raise TimeoutError("The gateway is silent. A write may have run.")
    finally:
        await inbox.unsubscribe()


async def main():
    async with await nats.connect(
        os.environ["NATS_URL"],
        user=AGENT,
        password=os.environ["REACH_KEY"],
        inbox_prefix=f"reach.reply.{AGENT}",  # the only subjects that it may listen on
    ) as connection:
        result = await call(
            connection, "days_between", {"start": "2025-01-01", "end": "2025-03-01"}
        )
        print(json.dumps(result))


asyncio.run(main())
