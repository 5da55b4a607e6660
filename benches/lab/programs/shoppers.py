"""The load: customers who arrive at random, however slow the shop is."""

import contextlib
import random
import threading
import time

import web

REQUESTS_PER_SECOND = 7
PAGES = {"/product": 42, "/search": 14, "/account": 14, "/checkout": 28, "/favicon.ico": 2}
AGENTS = {"Mozilla/5.0": 6, "shop-ios/4.2": 2, "shop-android/4.1": 2}


def pick(weights: dict[str, int]) -> str:
    return random.choices(list(weights), list(weights.values()))[0]


def visit() -> None:
    coupon = "&coupon=WELCOME" if random.random() < 0.2 else ""
    with contextlib.suppress(OSError):
        web.get("haproxy", f"{pick(PAGES)}?product={random.randint(1, 200)}{coupon}", timeout=8, agent=pick(AGENTS))


if __name__ == "__main__":
    while True:
        time.sleep(random.expovariate(REQUESTS_PER_SECOND))
        threading.Thread(target=visit, daemon=True).start()
