"""The CPU of a call through /mcp and through /v1/exec: `python -m tests.bench.mcp_cost`."""

import statistics

from reach.cli.bench.measure import measure


def main():
    rows = measure(["http", "mcp"] * 3, ["read"], seconds=1.5, rate=100)
    cpu = {
        way: statistics.median(r.cpu_ms for r in rows if r.way == way) for way in ("http", "mcp")
    }
    for way, path in (("http", "/v1/exec"), ("mcp", "/mcp")):
        door = statistics.median(r.cpu_ms_by_process["door"] for r in rows if r.way == way)
        print(f"{path}: {cpu[way]:.3f} ms of CPU a call, {door:.3f} of it in the door")
    print(f"/mcp costs {cpu['mcp'] / cpu['http'] - 1:+.1%}; {sum(r.failed for r in rows)} failed")


if __name__ == "__main__":
    main()
