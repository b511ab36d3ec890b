import argparse

from reach.cli.services import SERVICES
from reach.cli.stack.supervisor import Supervisor
from reach.cli.terminal import add_data, add_folder, log_as, say
from reach.runtime.settings import Settings


def _copies(text: str) -> dict[str, int]:
    pairs = [part.strip().partition("=") for part in text.split(",")]
    if not all(name in SERVICES and count.isdecimal() for name, _, count in pairs):
        raise argparse.ArgumentTypeError(f"expected NAME=COUNT, with NAME in {', '.join(SERVICES)}")
    return {name: int(count) for name, _, count in pairs}


def configure(parser: argparse.ArgumentParser) -> None:
    add_folder(parser)
    add_data(parser)
    parser.add_argument("--port", type=int, default=8080, help="the HTTP port; 0 picks a free one")
    parser.add_argument("--workers", type=_copies, default={}, help="such as executor=2,guard=2")


def run(args: argparse.Namespace) -> int:
    log_as("reach")
    settings = Settings.from_environment(args.folder, args.data)
    supervisor = Supervisor(settings, dict.fromkeys(SERVICES, 1) | args.workers, args.port)
    supervisor.run(lambda url: say(f"Agent-Reach is ready at {url}"))
    return 0
