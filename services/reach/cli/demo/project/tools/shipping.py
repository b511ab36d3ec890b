import math
from typing import Literal

import reach


@reach.register(effect="read")
def shipping_quote(kilograms: float, speed: Literal["standard", "express"]) -> dict[str, float]:
    """Prices the shipping of one parcel.

    Use it before an order is placed. It books nothing, and returns the price and the days.
    """
    rate, days = (4.0, 1) if speed == "express" else (1.5, 4)
    return {"price": 3 + rate * math.ceil(kilograms), "days": days}
