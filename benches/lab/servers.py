"""The shop's off-the-shelf servers, each with its exporter."""

import os
import shutil
import signal
from pathlib import Path

from monitoring import Monitoring
from stack import Stack, free_port, program, run

POSTGRES_SCHEMA = """
CREATE TABLE orders (id bigserial PRIMARY KEY, product int, receipt text, placed timestamptz DEFAULT now());
CREATE TABLE payments (id bigserial PRIMARY KEY, cents int, taken timestamptz DEFAULT now());
CREATE ROLE orders LOGIN; CREATE ROLE payments LOGIN; CREATE ROLE analytics LOGIN;
GRANT ALL ON ALL TABLES IN SCHEMA public TO PUBLIC; GRANT ALL ON ALL SEQUENCES IN SCHEMA public TO PUBLIC;
"""

MEMBERS_SCHEMA = """
CREATE UNLOGGED TABLE members WITH (parallel_workers = 0, autovacuum_enabled = off) AS
    SELECT n AS id, 'Member' || n || '@example.com' AS email FROM generate_series(1, 1500000) AS n;
CREATE INDEX members_email ON members (lower(email)); ANALYZE members; GRANT SELECT ON members TO orders;
"""

MYSQL_SCHEMA = """
CREATE DATABASE catalog; USE catalog;
CREATE TABLE stock (product int PRIMARY KEY, units int) SELECT seq AS product, 1000 AS units FROM seq_1_to_500;
CREATE USER catalog@'127.0.0.1' IDENTIFIED BY 'first';
GRANT SELECT, UPDATE ON catalog.* TO catalog@'127.0.0.1';
"""


def psql_arguments(port: int, sql: str, database: str = "shop") -> list[str]:
    return ["-X", "-h", "127.0.0.1", "-p", str(port), "-U", "postgres", "-d", database, "-c", sql]


def run_postgres(port: int, sql: str) -> None:
    run("psql", *psql_arguments(port, sql))


def run_mysql(port: int, sql: str) -> None:
    run("mariadb", "--no-defaults", "-h", "127.0.0.1", "-P", str(port), "-u", "root", "-e", sql)


def start_postgres(stack: Stack, monitoring: Monitoring, parent: Path) -> int:
    port, data = free_port(), parent / "postgres"
    user = "postgres" if os.geteuid() == 0 else None  # It refuses to run as root.
    data.mkdir()
    if user:
        shutil.chown(data, user)
    run("initdb", "-D", data, "-U", "postgres", "-A", "trust", "-E", "UTF8", "--locale=C", "--no-sync", user=user)
    settings = [
        f"--port={port}",
        "--listen_addresses=127.0.0.1",
        "--unix_socket_directories=",
        "--max_connections=40",
        "--shared_buffers=32MB",
        "--synchronous_commit=off",  # Keeps other users of the disk out of the shop's latency.
        "--log_lock_waits=on",
        "--log_min_duration_statement=1000",
        "--log_line_prefix=%m [%p] %q%u@%d ",
    ]
    # SIGKILL would leave its backends and shared memory behind.
    stack.start("postgres", program("postgres"), "-D", data, *settings, user=user, stop_with=signal.SIGQUIT)
    stack.wait_for_line("postgres", "ready to accept connections")
    run("psql", *psql_arguments(port, "CREATE DATABASE shop", "postgres"))
    run_postgres(port, POSTGRES_SCHEMA)
    source = f"postgresql://postgres@127.0.0.1:{port}/shop?sslmode=disable"
    monitoring.export("postgres-exporter", "postgres", env={"DATA_SOURCE_NAME": source})
    return port


def start_redis(stack: Stack, monitoring: Monitoring) -> int:
    port = free_port()
    # Rewriting its title would hide it from process-exporter.
    settings = f'bind 127.0.0.1\nport {port}\nsave ""\nmaxmemory 48mb\nmaxmemory-policy noeviction\nset-proc-title no\n'
    stack.start("redis", program("redis-server"), stack.write("redis.conf", settings))
    stack.wait_for_port("redis", port)
    monitoring.export("redis_exporter", "redis", f"-redis.addr=redis://127.0.0.1:{port}")
    return port


def start_mysql(stack: Stack, monitoring: Monitoring) -> int:
    port = free_port()
    common = ["--no-defaults", f"--datadir={stack.folder}/mysql", "--innodb-log-file-size=8M"]
    common += ["--user=root"] if os.geteuid() == 0 else []
    run("mariadb-install-db", *common, "--auth-root-authentication-method=normal", "--skip-test-db")
    settings = [f"--port={port}", "--bind-address=127.0.0.1", f"--socket={stack.folder}/mysql.sock"]
    settings += ["--skip-name-resolve", "--innodb-flush-log-at-trx-commit=2"]
    stack.start("mysql", program("mariadbd"), *common, *settings)
    stack.wait_for_line("mysql", "ready for connections")
    run_mysql(port, MYSQL_SCHEMA)
    monitoring.export("mysql", "mysqld", env={"DATA_SOURCE_NAME": f"root@(127.0.0.1:{port})/"})
    return port


def start_haproxy(stack: Stack, monitoring: Monitoring, storefront: int) -> int:
    port, stats = free_port(), stack.folder / "haproxy.sock"
    settings = f"""
global
    log stdout format raw local0
    stats socket {stats}
    maxconn 500
    nbthread 1
defaults
    mode http
    log global
    option httplog
    option forwardfor
    timeout connect 1s
    timeout client 10s
    timeout server 5s
frontend www
    bind 127.0.0.1:{port}
    default_backend storefront
backend storefront
    option httpchk GET /healthz
    server storefront-1 127.0.0.1:{storefront} check inter 3s
"""
    stack.start("haproxy", program("haproxy"), "-db", "-f", stack.write("haproxy.cfg", settings))
    stack.wait_for_port("haproxy", port)
    monitoring.export("haproxy", "haproxy", f"--haproxy.scrape-uri=unix:{stats}")
    return port
