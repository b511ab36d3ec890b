import argparse
import socket
from dataclasses import replace
from pathlib import Path

from reach.cli.services import SERVICES, serve, settings_for
from reach.cli.stack.contact import server_faults
from reach.cli.terminal import CommandError, add_data, say


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("names", nargs="+", choices=SERVICES, metavar="NAME")
    parser.add_argument("--dir", type=Path, default=Path(), help="the project folder")
    add_data(parser)
    parser.add_argument("--pool", default="default", help="the pool that an executor serves")
    parser.add_argument("--host", default="127.0.0.1", help="the door's address")
    parser.add_argument("--port", type=int, default=8080, help="the door's port")


def run(args: argparse.Namespace) -> int:
    settings = replace(settings_for(args.dir, args.data), pool=args.pool)
    if not (settings.nats_url and settings.redis_url):
        raise CommandError("Set REACH_NATS_URL and REACH_REDIS_URL, or use `reach up`.")
    for fault in server_faults(settings).values():
        say(fault)  # not fatal: in a cluster, the servers may start after their workers
    if "door" in args.names:
        settings = replace(settings, http_socket=socket.create_server((args.host, args.port)))
    serve(args.names, settings, lambda: say("Ready."))
    return 0
