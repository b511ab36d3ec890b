"""Counts what the guards ask of Redis."""


async def commands_of_guards(stack, calling):
    """How many they send while `calling` is awaited, on the connections that admit calls."""
    seen = []
    with stack.redis() as server, server.monitor() as monitor:
        await calling
        server.echo("end")
        while (command := monitor.next_command())["command"] != "ECHO end":
            seen.append(command)
    sent = [c for c in seen if c["client_type"] != "lua"]
    guards = {c["client_port"] for c in sent if '"paces"' in c["command"]}
    # A sweeper asks four times a second, with or without calls.
    return sum(c["client_port"] in guards and ":due " not in c["command"] for c in sent)
