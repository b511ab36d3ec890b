"""Takes messages from a durable JetStream consumer as they come."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress

import nats.errors
from nats.aio.msg import Msg
from nats.js.api import ConsumerConfig

from reach.contracts.codes import Unreachable
from reach.runtime.bus import Bus

log = logging.getLogger(__name__)

_BATCH = 256
_EXPIRY_SECONDS = 0.5


async def pull(
    bus: Bus,
    stream: str,
    consumer: ConsumerConfig,
    receive: Callable[[Msg], None],
    room: Callable[[], int],
) -> None:
    """Runs until cancelled, and never asks for more messages than there is `room` for.

    The library's `fetch` waits to fill a batch, and sets a timer for each message.
    """
    inbox = bus.nats.new_inbox()
    next_subject = f"$JS.API.CONSUMER.MSG.NEXT.{stream}.{consumer.durable_name}"
    owed, exists, finished = 0, False, asyncio.Event()

    def on_message(message: Msg) -> None:
        nonlocal owed, exists
        if message.reply:
            receive(message)
            owed -= 1
        else:
            # A status: 408 says that the request expired, and the rest that something is amiss.
            exists, owed = (message.headers or {}).get("Status") == "408", 0
        if owed <= 0:
            finished.set()

    subscription = await bus.nats.attach(inbox, on_message)
    try:
        while True:
            if (owed := min(room(), _BATCH)) <= 0:
                await asyncio.sleep(0.005)
                continue
            try:
                if not exists:
                    await bus.jetstream.add_consumer(stream, consumer, timeout=1)
                exists = True
                finished.clear()
                request = b'{"batch":%d,"expires":%d}' % (owed, _EXPIRY_SECONDS * 1e9)
                await bus.publish(next_subject, request, inbox)
                async with asyncio.timeout(_EXPIRY_SECONDS + 0.5):
                    await finished.wait()
            except (nats.errors.Error, Unreachable, TimeoutError) as error:
                log.debug("pulling from %s again after: %r", stream, error)
                exists = False
            if not exists:
                await asyncio.sleep(0.1)
    finally:
        with suppress(nats.errors.Error, TimeoutError):
            await asyncio.wait_for(subscription.drain(), 1)
