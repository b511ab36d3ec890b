"""The streams and buckets that Reach keeps in JetStream."""

from nats.js import JetStreamContext
from nats.js.api import DiscardPolicy, ObjectStoreConfig, RetentionPolicy, StreamConfig
from nats.js.errors import NotFoundError

from reach.contracts import subjects

REGISTRY_BUCKET = "reach_registry"
ANCHOR_BUCKET = "reach_anchor"
SNAPSHOT_BUCKET = "reach_snapshots"
HOUR_RESULTS_BUCKET = "reach_results_hour"
DAY_RESULTS_BUCKET = "reach_results_day"

_HOUR = 3600
_DAY = 24 * _HOUR

_STREAMS = (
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
_OBJECT_STORES = {SNAPSHOT_BUCKET: None, HOUR_RESULTS_BUCKET: _HOUR, DAY_RESULTS_BUCKET: _DAY}


async def provision(jetstream: JetStreamContext) -> None:
    """Creates what is missing, and leaves what exists as it is."""
    for stream in _STREAMS:
        try:
            await jetstream.stream_info(str(stream.name))
        except NotFoundError:
            await jetstream.add_stream(stream)
    for bucket, ttl in _OBJECT_STORES.items():
        try:
            await jetstream.object_store(bucket)
        except NotFoundError:
            await jetstream.create_object_store(bucket, ObjectStoreConfig(bucket, ttl=ttl))
    for bucket in (REGISTRY_BUCKET, ANCHOR_BUCKET):
        try:
            await jetstream.key_value(bucket)
        except NotFoundError:
            await jetstream.create_key_value(bucket=bucket)
