"""Which names a project may use."""

from reach.contracts.builtins import BUILTINS
from reach.contracts.names import is_name


def name_fault(name: str) -> str | None:
    if is_name(name):
        return None
    return (
        f"'{name[:80]}' can't be a name. Use up to 64 of A-Z, a-z, 0-9, '_' and '-', "
        "starting with a letter or '_'."
    )


def tool_name_fault(name: str) -> str | None:
    if name in BUILTINS:
        return f"'{name}' is a built-in tool. Choose another name."
    return name_fault(name)
