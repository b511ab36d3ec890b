"""A customer's orders, from orders.csv."""

import csv
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import Any, Literal

import reach

ORDERS = Path(__file__).parents[1] / "orders.csv"


def _orders_of(customer: str) -> list[dict[str, Any]]:
    with ORDERS.open(encoding="utf-8-sig", newline="") as file:
        rows = [row for row in csv.DictReader(file) if row.pop("customer") == customer]
    return [row | {"amount": Decimal(row["amount"])} for row in rows]


@reach.register(effect="read")
def query_orders(
    customer: str,
    status: Literal["open", "shipped", "delivered", "cancelled"] | None = None,
    since: date | None = None,
) -> dict[str, Any]:
    """Lists the customer's orders, newest first, with their count and total amount.

    Use it for any question about several orders, and get_order for one. `status` and `since`
    narrow the list. Quote `count` and `total` as they are: they cover every matching order.
    """
    found = [
        order
        for order in _orders_of(customer)
        if status in (None, order["status"])
        and date.fromisoformat(order["date"]) >= (since or date.min)
    ]
    found.sort(key=lambda order: order["date"], reverse=True)
    return {"count": len(found), "total": sum(order["amount"] for order in found), "orders": found}


@reach.register(effect="read")
def get_order(customer: str, order_id: str) -> dict[str, Any]:
    """Gives one order's date, item, amount and status.

    Use it when the customer names an order, such as A-1001. It fails if that order is not theirs.
    """
    for order in _orders_of(customer):
        if order["id"] == order_id:
            return order
    raise LookupError(f"The customer has no order {order_id}.")
