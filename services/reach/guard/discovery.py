"""What a call needs from the guard because of the list that it was made from."""

from reach.contracts.builtins import BUILTINS, CALL_TOOL
from reach.contracts.codes import Code, ReachError
from reach.contracts.discovery import STALE_LIST_SECONDS
from reach.contracts.jobs import Job
from reach.contracts.messages import Call
from reach.guard.arguments import check_arguments


def unwrap_call(call: Call, job: Job) -> None:
    """Makes a call to `call_tool` the call that it names, so that every rule applies as ever."""
    check_arguments(BUILTINS[CALL_TOOL], call.args, job)
    inner, job.args, job.repairs = job.args, {}, []
    if inner["tool"] == CALL_TOOL:
        raise ReachError(Code.BAD_ARGS, "Set 'tool' to the name of a tool that find_tools gave.")
    job.tool = call.tool = inner["tool"][:128]
    job.sent_args = call.args = inner.get("args")


def warn_of_stale_list(call: Call, job: Job) -> None:
    if (
        call.listed_at
        and (age := job.received_at - call.listed_at.timestamp()) > STALE_LIST_SECONDS
    ):
        job.warnings.append(
            f"This call was made from a tool list that is {age // 60:.0f} minutes old. "
            "Tools may have changed since: list them again."
        )
