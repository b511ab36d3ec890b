"""What the ledger must check and note when it admits a call. `runtime/lua` reads these."""

from msgspec import Struct


class PaceTerm(Struct):
    key: str
    calls: int
    window_ms: int
    # The setting that it comes from.
    rule: str


class BudgetTerm(Struct, omit_defaults=True):
    """`price` and `money` are in millionths, so that sums are exact."""

    key: str
    window_ms: int
    price: int
    calls: int | None = None
    tokens: int | None = None
    money: int | None = None


class HoldTerm(Struct):
    twin: str
    inboxes: list[str]
    # With no call id of its own, it joins the same call if that is waiting already.
    joins: bool


class Terms(Struct, omit_defaults=True):
    paces: list[PaceTerm] = []
    budget: BudgetTerm | None = None
    hold: HoldTerm | None = None
