import argparse

from reach.cli.terminal import add_folder, print_table
from reach.project.loader import load_project


def configure(parser: argparse.ArgumentParser) -> None:
    add_folder(parser)


def run(args: argparse.Namespace) -> int:
    tools = load_project(args.folder).snapshot.tools.values()
    print_table(["TOOL", "EFFECT", "VERSION"], [[t.name, t.effect, t.version] for t in tools])
    return 0
