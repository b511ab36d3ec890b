"""How a call that an executor ran has ended."""

from typing import NamedTuple

from reach.contracts.messages import Result


class Ending(NamedTuple):
    result: Result
    # Whether the call id stays unused: true of a failed read, and of a write that did not run.
    free: bool
    # Whether the tool failed, as opposed to answering, even with a no.
    let_down: bool = False
