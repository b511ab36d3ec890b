"""Further workers for a running stack, started as in a cluster."""

import asyncio
import json
import sys
from contextlib import asynccontextmanager, suppress

from reach.cli.stack.nats_users import SERVICE_USER


@asynccontextmanager
async def executor(stack, *options):
    """Gives its process, once it is ready."""
    passwords = json.loads((stack.data / "credentials.json").read_text())
    redis_port = stack.redis().get_connection_kwargs()["port"]
    servers = {
        "REACH_NATS_URL": stack.run["nats"].replace("//", f"//{SERVICE_USER}:{passwords['nats']}@"),
        "REACH_REDIS_URL": f"redis://:{passwords['redis']}@127.0.0.1:{redis_port}",
    }
    command = [sys.executable, "-m", "reach", "worker", "executor", *options]
    process = await asyncio.create_subprocess_exec(
        *command, cwd=stack.folder, env=stack.env | servers, stderr=asyncio.subprocess.PIPE
    )
    try:
        await process.stderr.readuntil(b"Ready.")
        yield process
    finally:
        with suppress(ProcessLookupError):
            process.terminate()
        await process.communicate()
