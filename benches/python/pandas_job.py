"""Parses, groups, joins and writes a table of orders. Prints the seconds that the work took."""

import importlib
import io
import time
from typing import Any

numpy: Any = importlib.import_module("numpy")
pandas: Any = importlib.import_module("pandas")

ROWS = 40_000
ROUNDS = 5


def make_orders() -> Any:
    random = numpy.random.default_rng(1)
    return pandas.DataFrame(
        {
            "customer": [f"customer-{n}" for n in random.integers(0, 2000, ROWS)],
            "day": pandas.Timestamp("2024-01-01")
            + pandas.to_timedelta(random.integers(0, 365, ROWS), "D"),
            "price": random.random(ROWS) * 100,
            "count": random.integers(1, 9, ROWS),
        }
    )


def revenue(row: Any) -> Any:
    return row["price"] * row["count"]


def analyse(orders: Any) -> None:
    orders = pandas.read_csv(io.StringIO(orders.to_csv(index=False)), parse_dates=["day"])
    orders.head(10_000).apply(revenue, axis=1)
    totals = orders.groupby("customer").agg({"price": ["sum", "median"], "count": "max"})
    totals.columns = ["sum", "median", "most"]
    joined = orders.merge(totals, on="customer").sort_values(["customer", "day"])
    joined["customer"].str.replace(r"\D+", "", regex=True).astype(int)
    joined.pivot_table(index="day", columns="count", values="price").rolling(7).mean()


if __name__ == "__main__":
    table, start = make_orders(), time.perf_counter()
    for _ in range(ROUNDS):
        analyse(table)
    print(time.perf_counter() - start)
