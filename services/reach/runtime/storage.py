"""The streams and buckets that Reach keeps in JetStream."""

from nats.js import JetStreamContext
from nats.js.api import DiscardPolicy, RetentionPolicy, StreamConfig
from nats.js.errors import NotFoundError

from reach.contracts import subjects
from reach.contracts.limits import MAX_RESULT_BYTES

REGISTRY_BUCKET = "reach_registry"
ANCHOR_BUCKET = "reach_anchor"
JOURNAL_BUCKET = "reach_journals"
SNAPSHOT_BUCKET = "reach_snapshots"

STORED = "reach.internal.stored"

_HOUR = 3600
_DAY = 24 * _HOUR

# By the letter that a result's id starts with. The summarizer sets their size from the project.
RESULT_STREAMS = {
    letter: StreamConfig(
        name=f"REACH_RESULTS_{name}",
        subjects=[f"{STORED}.{letter}.>"],
        max_age=seconds,
        max_bytes=2 * MAX_RESULT_BYTES,
        discard=DiscardPolicy.OLD,
        allow_direct=True,
    )
    for letter, name, seconds in (("h", "HOUR", _HOUR), ("d", "DAY", _DAY))
}
_STREAMS = (
    *RESULT_STREAMS.values(),
    StreamConfig(
        name=subjects.AUDIT_STREAM,
        subjects=[subjects.ALL_AUDIT],
        # The auditor sets `max_age`, from the project's retention.
        deny_delete=True,
        deny_purge=True,
        duplicate_window=_DAY,
        discard=DiscardPolicy.NEW,
    ),
    StreamConfig(
        name=subjects.WORK_STREAM,
        subjects=[subjects.work("*")],
        retention=RetentionPolicy.WORK_QUEUE,
        max_age=2 * _DAY,
        duplicate_window=10,
    ),
)


async def provision(jetstream: JetStreamContext) -> None:
    """Creates what is missing, and leaves what exists as it is."""
    for stream in _STREAMS:
        try:
            await jetstream.stream_info(str(stream.name))
        except NotFoundError:
            await jetstream.add_stream(stream)
    try:
        await jetstream.object_store(SNAPSHOT_BUCKET)
    except NotFoundError:
        await jetstream.create_object_store(SNAPSHOT_BUCKET)
    # A flow lasts a day at most, and can be resumed for a day after that.
    for bucket, ttl in {
        REGISTRY_BUCKET: None,
        ANCHOR_BUCKET: None,
        JOURNAL_BUCKET: 3 * _DAY,
    }.items():
        try:
            await jetstream.key_value(bucket)
        except NotFoundError:
            await jetstream.create_key_value(bucket=bucket, ttl=ttl)
