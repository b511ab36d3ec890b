import argparse

from reach.cli.terminal import add_json, print_json, print_table
from reach.client.admin import Admin

_COLUMNS = ("time", "kind", "agent", "tool", "code", "trace_id")


def configure(parser: argparse.ArgumentParser) -> None:
    add_json(parser)


def run(args: argparse.Namespace) -> int:
    page = Admin().request("GET", "audit")
    if args.json:
        print_json(page)
    else:
        print_table(_COLUMNS, [[event.get(c) for c in _COLUMNS] for event in page["events"]])
    return 0
