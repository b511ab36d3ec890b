"""What `reach init --example` writes runs as it is."""

import csv
import json
from contextlib import asynccontextmanager
from decimal import Decimal
from functools import partial

from tests.support.stack import eventually, reach


@asynccontextmanager
async def example(name, folder):
    async def output(*arguments):
        return (await reach(*arguments, cwd=folder)).stdout

    for command in (["init", "--example", name], ["up", "--detach", "--port", "0"]):
        done = await reach(*command, cwd=folder)
        assert done.returncode == 0, done.stderr
    try:
        yield output
    finally:
        await output("down")


async def test_the_order_assistant_totals_only_its_users_orders(tmp_path):
    async with example("orders", tmp_path) as output:
        said = await output("call", "query_orders", '{"status": "Pending"}', "--user", "c2")
        foreign = await output(
            "call", "get_order", '{"order_id": "A-1001"}', "--user", "c2", "--json"
        )
    rows = csv.DictReader((tmp_path / "orders.csv").read_text().splitlines())
    amounts = [Decimal(r["amount"]) for r in rows if (r["customer"], r["status"]) == ("c2", "open")]
    answer = json.loads(said, parse_float=Decimal)
    assert (answer["count"], answer["total"]) == (len(amounts), sum(amounts))
    assert json.loads(foreign)["code"] == "tool_error"


async def test_the_weekly_report_is_written_after_approval(tmp_path):
    async with example("weekly-report", tmp_path) as output:

        async def listed(command, key):
            return json.loads(await output(command, "--json"))[key]

        await output("call", "weekly_report", "--async")
        (approval,) = await eventually(partial(listed, "approvals", "approvals"))
        assert not (tmp_path / "reports").exists()
        await output("approvals", "approve", approval["approval_id"])

        async def finished():
            return (await listed("runs", "runs"))[0]["state"] == "done"

        await eventually(finished)
    (report,) = [path.read_text() for path in (tmp_path / "reports").iterdir()]
    assert "2 tasks were closed" in report
    assert "Quote cells that hold commas (T-101)" in report
    assert "T-100" not in report
