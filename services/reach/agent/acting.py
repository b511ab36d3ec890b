"""Makes the calls that the model asked for."""

from collections.abc import Awaitable, Callable
from typing import Any

from reach.agent.history import Observation
from reach.agent.observing import arguments_of, observe
from reach.agent.outcome import Happening
from reach.agent.toolbox import SEARCH_TOOL, Toolbox
from reach.client.asynchronous import AsyncClient, Options
from reach.client.providers import ToolCall
from reach.contracts.codes import Code, ReachError
from reach.contracts.messages import Result, failure

# Takes a name that is unique within the run, then what `AsyncClient.call` takes.
MakeCall = Callable[..., Awaitable[Result]]


class Actor:
    def __init__(
        self,
        client: AsyncClient,
        toolbox: Toolbox,
        options: Options,
        tell: Callable[[Happening], object],
        wait_seconds: float,
        make_call: MakeCall | None,
    ) -> None:
        self._client = client
        self._toolbox = toolbox
        self._options = options
        self._tell = tell
        self._wait_seconds = wait_seconds
        self._make_call = make_call

    async def act(
        self, step: int, number: int, call: ToolCall, options: Options
    ) -> tuple[Result, Observation]:
        self._tell(Happening("call", step, tool=call.tool, args=call.args))
        result = await self._result(step, number, call, self._options | options)
        self._tell(Happening("result", step, tool=call.tool, result=result))
        is_read = self._toolbox.reads(call.tool)
        whole = await self._whole(result) if is_read else None
        return result, observe(call, result, is_read=is_read, whole=whole)

    async def _result(self, step: int, number: int, call: ToolCall, options: Options) -> Result:
        if not self._toolbox.allows(call.tool):
            message = f"'{call.tool}' is not among this task's tools."
            return failure(ReachError(Code.UNKNOWN_TOOL, message))
        args: Any = arguments_of(call)
        if call.tool == SEARCH_TOOL and self._toolbox.is_searching:
            query = args.get("query") if isinstance(args, dict) else None
            found = await self._toolbox.search(str(query or call.args))
            return Result(True, Code.OK, {"now_among_your_tools": found})
        if self._make_call:
            return await self._make_call(f"{step}-{number}", call.tool, call.args, **options)
        result = await self._client.call(call.tool, call.args, **options)
        if result.final or not self._wait_seconds:
            return result
        self._tell(Happening("waiting", step, tool=call.tool, result=result))
        awaited = await self._client.wait(str(result.call_id), self._wait_seconds, **self._options)
        # If the waiting itself failed, the call is still open, and must not be taken as failed.
        return awaited if awaited.call_id == result.call_id else result

    async def _whole(self, result: Result) -> object:
        """Two summaries can be alike where their data is not."""
        if result.code is not Code.SUMMARIZED:
            return result.data
        try:
            return await self._client.fetch_result(result.data["result_id"], **self._options)
        except ReachError:
            return result.data
