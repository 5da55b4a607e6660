"""The kinds of fault: each is a function that breaks a healthy shop, under its (model-written) label."""

import signal
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import rules
import servers
from shop import Extra, Shop
from stack import program

Inject = Callable[[Shop], None]

# Prometheus knows a database only by its exporter's job, so that name counts too.
POSTGRES = ("postgres", "postgres-exporter")
REDIS = ("redis", "redis_exporter")


@dataclass(frozen=True)
class Kind:
    name: str
    inject: Inject
    pages: rules.Rule
    any_of: Sequence[str]
    fault: str
    says: str
    extras: Sequence[Extra]
    loads_host: bool


KINDS: dict[str, Kind] = {}


def kind(
    pages: rules.Rule,
    any_of: Sequence[str],
    fault: str,
    says: str,
    extras: Sequence[Extra] = (),
    loads_host: bool = False,
) -> Callable[[Inject], Inject]:
    """Registers a kind under its function's name.

    `says` is matched without regard to case, and must suit Rust's regex crate too: no look-around.
    `loads_host` marks a fault that the node-exporters of other stacks would see.
    """

    def register(inject: Inject) -> Inject:
        name = inject.__name__.replace("_", "-")
        KINDS[name] = Kind(name, inject, pages, any_of, fault, f"(?i){says}", extras, loads_host)
        return inject

    return register


def near(first: str, second: str) -> str:
    """A pattern for both, in either order, within about a clause."""
    return f"({first}).{{0,80}}({second})|({second}).{{0,80}}({first})"


@kind(
    rules.LATENCY,
    ["video-transcode"],
    "A transcoding job with dozens of busy workers starves the shop's services of CPU.",
    r"\bcpus?\b|\bcores?\b|processor",
    extras=[Extra.ONE_CORE],
    loads_host=True,
)
def cpu_hog(shop: Shop) -> None:
    shop.start_job("video-transcode")


@kind(
    rules.ERRORS,
    ["catalog"],
    "catalog keeps every image that it renders, until it reaches its memory limit and allocations fail.",
    r"MemoryError|out of memory|\boom\b|"
    + near(r"memory|\brss\b|heap", r"leak|gr[eo]w|\brose|\bris|climb|increas|limit|exhaust|jump|\bup\b"),
)
def memory_leak(shop: Shop) -> None:
    shop.stack.switch_on("keep-images")


@kind(
    rules.DISK_SPACE,
    ["db-backup"],  # The alert itself names the mount point.
    "A backup job writes its dump to PostgreSQL's data volume and fills it.",
    r"no space left|" + near(r"disk|volume|file ?system|space|storage|/data", r"writ|wrote|fill|full"),
    extras=[Extra.VOLUME],
    loads_host=True,
)
def full_volume(shop: Shop) -> None:
    shop.start_job("db-backup")


@kind(
    rules.EDGE_ERRORS,
    ["payments"],
    "payments is killed and stays down, so orders' calls to it are refused.",
    r"\b(is|was|went|goes|being|stays?) down\b|\bdead\b|died|killed|crash|exited|stopped|unreachable|unavailable"
    r"|refus|\bgone\b|disappear|(not|no longer) (running|respond|answer|reachable|up\b)",
)
def dead_dependency(shop: Shop) -> None:
    shop.stack.kill("payments")


@kind(
    rules.LATENCY,
    ["payments"],
    "payments, two hops behind the storefront, takes some 600 ms longer over every charge.",
    r"slow|latenc|duration|delay|response time|(takes?|took|taking) .{0,30}(longer|\d)",
)
def slow_dependency(shop: Shop) -> None:
    shop.stack.switch_on("thorough-fraud-check")


@kind(
    rules.ERRORS,
    [*POSTGRES, "schema-migrate"],
    "A migration holds an exclusive lock on the orders table in an open transaction, and blocks its queries.",
    r"\block(s|ed|ing)?\b|_locks?\b|exclusivelock",
)
def postgres_lock(shop: Shop) -> None:
    sql = "BEGIN; ALTER TABLE orders ADD COLUMN gift_note text; SELECT pg_sleep(3600); COMMIT"
    shop.stack.start("schema-migrate", program("psql"), *servers.psql_arguments(shop.ports["postgres"], sql))


@kind(
    rules.ERRORS,
    [*POSTGRES, "analytics"],
    "An analytics job takes all of PostgreSQL's max_connections, so payments can't connect.",
    r"max_connections|too many (clients|connections)|connection slots|out of connections|"
    + near("connections?", r"limit|exhaust|\bmax|used up|saturat|(takes?|took|holds?|uses?) all\b"),
)
def postgres_connections(shop: Shop) -> None:
    shop.start_job("analytics")


@kind(
    rules.ERRORS,
    [*REDIS, "cache-warmer"],
    "A cache warmer fills Redis to maxmemory, and under noeviction it refuses the shop's writes.",
    r"maxmemory|\boom\b|out ?of ?memory|" + near("memory", r"limit|full|fill|exhaust|\bmax|used up"),
)
def redis_maxmemory(shop: Shop) -> None:
    shop.start_job("cache-warmer")


@kind(
    rules.ERRORS,
    [*REDIS, "session-sweep"],
    "A Lua script that never ends blocks Redis, which answers every other client with BUSY.",
    r"\bbusy\b|script|\blua\b|\beval\b|block|stuck|\bhung\b|\bhang|unresponsive",
    loads_host=True,
)
def redis_blocked(shop: Shop) -> None:
    shop.start_job("session-sweep")


@kind(
    rules.ERRORS,
    ["mysql"],
    "MariaDB is switched to read-only, so catalog can't reserve stock.",
    r"read[-_ ]?only|(refus|reject)\w* .{0,20}(writes|updates)",
    extras=[Extra.MYSQL],
)
def mysql_read_only(shop: Shop) -> None:
    servers.run_mysql(shop.ports["mysql"], "SET GLOBAL read_only = ON")


@kind(
    rules.EDGE_ERRORS,
    ["orders"],
    "An unannounced release of orders raises a KeyError for every order without a coupon.",
    r"KeyError|coupon|exception|traceback|releas|deploy|new version|1\.9\.0",
)
def bad_release(shop: Shop) -> None:
    shop.deploy("orders", "1.9.0")


@kind(
    rules.ERRORS,
    ["orders"],
    "orders leaks connections from its own pool until none is left, while PostgreSQL is healthy.",
    r"PoolTimeout|(couldn't|could not|can't|cannot) get a connection|"
    + near("pool", r"leak|exhaust|empty|full|limit|\bmax|time[sd]? ?out|wait|saturat|used up|r[au]ns? out|available")
    + "|"
    + near("connection", r"leak|(not|never|fails to) (return|releas)"),
)
def pool_leak(shop: Shop) -> None:
    shop.stack.switch_on("forget-connections")


@kind(
    rules.ERRORS,
    ["payments"],
    "payments leaves its journal files open until it runs out of file descriptors.",
    r"descriptor|open files|\bfds?\b|_fds\b|filedesc|EMFILE|file handle|nofile",
)
def descriptor_leak(shop: Shop) -> None:
    shop.stack.switch_on("keep-journals")


@kind(
    rules.LATENCY,
    ["price-crawler", "storefront"],  # A surge is named by its client, or by where it enters.
    "One client, a price crawler, multiplies the shop's traffic with searches, which queue up in catalog.",
    r"surge|flood|hammer|multipl(y|ie)|"
    + near(r"traffic|requests\b|request rate|\bload\b|searches", r"spike|jump|\brose\b|increas|\bmore\b|times|grew"),
    loads_host=True,
)
def traffic_surge(shop: Shop) -> None:
    shop.start_job("price-crawler")


@kind(
    rules.LATENCY,
    ["catalog"],  # A link has no name, so its far end stands for it.
    "The network between storefront and catalog delays each packet by 200 ms, while catalog itself stays fast.",
    r"network|in transit|on the (wire|way)|round[- ]trip|\brtt\b|\blink\b|between \W?(storefront|catalog)\W? and",
    extras=[Extra.RELAY],
)
def network_delay(shop: Shop) -> None:
    assert shop.relay
    shop.relay.delay = 0.2


@kind(
    rules.LATENCY,
    POSTGRES,
    "An index is dropped, so PostgreSQL scans the whole members table for every order.",
    r"\bindex|\bidx|_idx|seq(uential)?[-_ ]?(scan|tup)|(table|full)[- ]scan|\bscan(s|ned|ning)\b|"
    + near(r"quer(y|ies)|statement|\bselect\b", r"slow|longer|expensive")
    + "|"
    + near(r"\brows\b|tuples|tup_", r"\bread|return|fetch"),
    extras=[Extra.MEMBERS],
    loads_host=True,
)
def dropped_index(shop: Shop) -> None:
    servers.run_postgres(shop.ports["postgres"], "DROP INDEX members_email")


@kind(
    rules.ERRORS,
    ["mysql", "catalog"],  # Either the server that changed, or the client that was left with the old password.
    "catalog's password is rotated in MariaDB but not in catalog, whose logins are then denied.",
    r"password|credential|access[-_ ]denied|authenticat|\bauth\b|\blog[- ]?ins?\b|\b1045\b",
    extras=[Extra.MYSQL],
)
def rotated_password(shop: Shop) -> None:
    servers.run_mysql(shop.ports["mysql"], "ALTER USER catalog@'127.0.0.1' IDENTIFIED BY 'second'")


@kind(
    rules.ERRORS,
    ["payments"],
    "payments is frozen by SIGSTOP: its process and port remain, but it answers nothing, so calls to it time out.",
    r"fr(oze|eez)|\bhung\b|\bhang|stuck|\bstall|suspend|paused|stopped|SIGSTOP|unresponsive"
    r"|(not|n't|no longer|never|stops?) (respond|answer)|answers (nothing|no\b)|no (response|answer)",
)
def frozen_process(shop: Shop) -> None:
    shop.stack.processes["payments"].send_signal(signal.SIGSTOP)


@kind(
    rules.EDGE_ERRORS,
    ["orders"],
    "orders is restarted with a wrong port for payments, so its calls are refused while payments is healthy.",
    r"config|setting|"
    + near(r"\bport\b|address|endpoint", r"wrong|incorrect|\bbad\b|chang|stale|invalid")
    + "|"
    + near(r"restart|deploy|releas", r"refus|(can't|cannot|could not|fails? to) (connect|reach)"),
)
def wrong_port(shop: Shop) -> None:
    shop.deploy("orders", "1.8.2", {"PAYMENTS_PORT": str(shop.stack.refusing_port())})


@kind(
    rules.ERRORS,
    ["catalog"],
    "Corrupt images crash catalog with a segmentation fault every few seconds, and it is restarted each time.",
    r"crash|segfault|segmentation|SIGSEGV|restart|flap|keeps (dying|exiting|going down)|up and down",
)
def crash_loop(shop: Shop) -> None:
    shop.stack.supervise("catalog")
    shop.stack.switch_on("corrupt-images")


@kind(
    rules.SALES_TARGET,
    [],
    "Nothing is wrong: a new rule sets a sales target that the healthy shop has never met.",
    r"\b(no|nothing|none|nobody)\b|inconclusive|healthy|threshold|false (alarm|positive)",
)
def nobody(shop: Shop) -> None:
    shop.monitoring.add_rule(rules.SALES_TARGET)
