"""Request bodies in, HTTP responses out."""

from aiohttp import web

from reach.contracts import wire
from reach.contracts.codes import HTTP_STATUS, Code, ReachError
from reach.contracts.limits import MAX_CALL_BYTES
from reach.contracts.messages import RawResult, failure


async def read_body(request: web.BaseRequest) -> bytes:
    """Stops just past the size limit, which leaves the refusal, and its record, to the guard."""
    content, chunks, size = request.content, [], 0
    while size <= MAX_CALL_BYTES and not content.at_eof():
        chunks.append(chunk := await content.readany())
        size += len(chunk)
    return b"".join(chunks)


def json_response(value: object, status: int = 200) -> web.Response:
    return web.Response(body=wire.encode(value), status=status, content_type="application/json")


def result_response(encoded: bytes) -> web.Response:
    result = wire.decode(encoded, RawResult)
    response = web.Response(
        body=encoded, status=HTTP_STATUS[result.code], content_type="application/json"
    )
    if wait_ms := result.meta.retry_after_ms:
        response.headers["Retry-After"] = str(-(-wait_ms // 1000))
    if result.code is Code.UNAUTHENTICATED:
        response.headers["WWW-Authenticate"] = "Bearer"
    return response


def data_response(encoded: bytes) -> web.Response:
    """A built-in tool's data as a resource, or its Result if it failed."""
    result = wire.decode(encoded, RawResult)
    return json_response(result.data) if result.ok else result_response(encoded)


def error_response(error: ReachError) -> web.Response:
    return result_response(wire.encode(failure(error)))
