"""The shop's tools over a SQLite file, and a fresh shop for each rollout."""

import sqlite3
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from langchain_core.tools import tool

TABLES = (
    "CREATE TABLE orders (id TEXT PRIMARY KEY, item TEXT, status TEXT, city TEXT)",
    "CREATE TABLE refunds (order_id TEXT PRIMARY KEY, reason TEXT)",
)


class Shop:
    def __init__(self, database: Path) -> None:
        self.database = database

        @tool
        def get_order(order_id: str) -> str:
            """Look up an order."""
            found = self.run("SELECT * FROM orders WHERE id = ?", order_id)
            return str(found[0]) if found else "Error: no such order."

        @tool
        def redirect(order_id: str, city: str) -> str:
            """Send an order to another city."""
            changed = self.run("UPDATE orders SET city = ? WHERE id = ? RETURNING id", city, order_id)
            return "Redirected." if changed else "Error: no such order."

        @tool
        def refund(order_id: str, reason: str) -> str:
            """Pay an order back."""
            query = "INSERT OR IGNORE INTO refunds SELECT id, ? FROM orders WHERE id = ? RETURNING order_id"
            return "Refunded." if self.run(query, reason, order_id) else "Error: nothing to refund."

        self.tools = [get_order, redirect, refund]

    def run(self, query: str, *values: str) -> list[dict]:
        with closing(sqlite3.connect(self.database)) as connection, connection:
            connection.row_factory = sqlite3.Row
            return [dict(row) for row in connection.execute(query, values)]

    def state(self) -> dict:
        """What a task's `final_state` is compared with."""
        orders = {order["id"]: order for order in self.run("SELECT * FROM orders")}
        return {"orders": orders, "refunds": self.run("SELECT * FROM refunds")}


@contextmanager
def fixture(orders: dict[str, str]):
    """A row's `environment` gives the items, by order id. These tools take the place of the live ones."""
    with TemporaryDirectory() as folder:
        shop = Shop(Path(folder, "shop.db"))
        for table in TABLES:
            shop.run(table)
        for order_id, item in orders.items():
            shop.run("INSERT INTO orders VALUES (?, ?, 'shipped', 'Leeds')", order_id, item)
        yield shop
