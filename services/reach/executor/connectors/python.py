"""Tools that are Python functions in the project folder."""

import asyncio
import inspect
import pkgutil
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from reach.contracts import wire
from reach.contracts.codes import Code
from reach.contracts.shaping import Payload
from reach.executor.connectors.base import Delivery, Request, ToolFailure


class PythonFunctions:
    def __init__(self, folder: Path) -> None:
        sys.path.insert(0, str(folder))
        for name in [name for name in sys.modules if name.partition(".")[0] == "tools"]:
            del sys.modules[name]
        # A thread for each blocking call, so that none waits for another.
        self._threads = ThreadPoolExecutor(max_workers=1024)

    async def call(self, request: Request) -> Payload:
        try:
            function = pkgutil.resolve_name(str(request.tool.handler))
            run = partial(function, **request.args)
            if inspect.iscoroutinefunction(function):
                value = await run()
            else:
                value = await asyncio.get_running_loop().run_in_executor(self._threads, run)
        except Exception as error:
            message = f"{type(error).__name__}: {error}"
            raise ToolFailure(Code.TOOL_ERROR, message, Delivery.ANSWERED) from error
        return Payload(wire.encode(value))

    async def check(self) -> None:
        """A function is reachable wherever its executor is."""

    async def close(self) -> None:
        self._threads.shutdown(wait=False)
