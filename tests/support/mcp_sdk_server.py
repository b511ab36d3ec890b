"""A server on the official SDK: on stdio, or on both HTTP transports if it is given a socket."""

import sys
from typing import Annotated

import uvicorn
from mcp.server.mcpserver import Context, MCPServer
from mcp.types import ToolAnnotations
from pydantic import Field

server = MCPServer("sdk", log_level="WARNING")
READS = ToolAnnotations(read_only_hint=True)


@server.tool(annotations=READS)
async def revision(
    context: Context, region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})]
) -> dict[str, str]:
    await context.report_progress(1, 2)
    return {"revision": context.protocol_version, "region": region}


@server.tool(annotations=READS)
async def grow(context: Context) -> list[int]:
    server.add_tool(lambda: "new", name="grown", annotations=READS)
    await context.notify_tools_changed()
    return [1, 2]


if sys.argv[1:]:
    app = server.streamable_http_app()
    app.router.routes += server.sse_app().routes
    uvicorn.run(app, fd=int(sys.argv[1]), log_level="warning")
else:
    server.run()
