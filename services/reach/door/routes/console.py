"""The console's files. They hold no data: the page signs in, and uses the admin API."""

from pathlib import Path

from aiohttp import web

from reach.door.gateway import Door
from reach.door.routing import Routes

routes = Routes()
_FILES = Path(__file__).parents[1] / "console"
_POLICY = (
    "default-src 'none'",
    *(f"{kind}-src 'self'" for kind in ("script", "style", "img", "connect")),
    *(f"{directive} 'none'" for directive in ("base-uri", "form-action", "frame-ancestors")),
    # With no policy allowed, the browser refuses to parse any string as markup.
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
)
_HEADERS = {
    "Content-Security-Policy": "; ".join(_POLICY),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}


@routes.add("GET", "/console", needs_key=False)
@routes.add("GET", r"/console/{file:(?:\w+/)?\w+\.(?:js|css|svg)}", needs_key=False)
async def page(door: Door, request: web.Request) -> web.StreamResponse:
    return web.FileResponse(_FILES / request.match_info.get("file", "index.html"), headers=_HEADERS)


@routes.add("GET", "/", needs_key=False)
@routes.add("GET", "/console/", needs_key=False)
async def to_page(door: Door, request: web.Request) -> web.StreamResponse:
    # Relative, like every address in the console, so that it works below a proxy's prefix.
    raise web.HTTPFound("console" if request.path == "/" else "../console")
