"""Assembles the shop.

shoppers -> haproxy -> storefront -> redis
                                  -> catalog -> redis, mysql (an extra)
                                  -> orders  -> postgres
                                             -> payments -> postgres
reports, the bystander, talks to none of them.
"""

import enum
import os
from collections.abc import Collection, Mapping

import servers
from monitoring import Monitoring
from relay import Relay
from stack import Stack, free_port

SERVICES = ("payments", "orders", "catalog", "storefront")
BYSTANDER = "reports"


class Extra(enum.Enum):
    """What only some kinds need."""

    MYSQL = "catalog keeps its stock in MariaDB"
    MEMBERS = "orders looks each buyer up in a large, indexed table"
    VOLUME = "PostgreSQL's data is on a small volume of its own, which takes root"
    RELAY = "storefront reaches catalog through a relay"
    ONE_CORE = "the services and jobs share a single core"


def programs_needed(extras: Collection[Extra]) -> dict[str, str]:
    """Each program, with the Debian package that has it."""
    exporters = ["node", "process", "postgres", "redis", "haproxy"]
    needed = {name: name for name in ("prometheus", "haproxy", "redis-server")}
    needed |= dict.fromkeys(("initdb", "postgres", "psql"), "postgresql")
    if Extra.MYSQL in extras:
        exporters.append("mysqld")
        needed |= dict.fromkeys(("mariadb", "mariadbd", "mariadb-install-db"), "mariadb-server")
    if Extra.VOLUME in extras:
        needed |= {"mkfs.ext4": "e2fsprogs", "mount": "mount", "umount": "mount"}
    return needed | {f"prometheus-{name}-exporter": f"prometheus-{name}-exporter" for name in exporters}


class Shop:
    """A running, healthy shop under load."""

    def __init__(self, stack: Stack, extras: Collection[Extra]) -> None:
        self.stack, self.extras = stack, extras
        self.monitoring = monitoring = Monitoring(stack)
        self.data = stack.mount_volume("data", 700) if Extra.VOLUME in extras else stack.folder
        self.ports = {name: free_port() for name in (*SERVICES, BYSTANDER)}
        monitoring.targets |= self.ports
        self.ports["postgres"] = servers.start_postgres(stack, monitoring, self.data)
        if Extra.MEMBERS in extras:
            servers.run_postgres(self.ports["postgres"], servers.MEMBERS_SCHEMA)
        self.ports["redis"] = servers.start_redis(stack, monitoring)
        if Extra.MYSQL in extras:
            self.ports["mysql"] = servers.start_mysql(stack, monitoring)
        self.relay = Relay(stack, self.ports["catalog"]) if Extra.RELAY in extras else None
        for name in (*SERVICES, BYSTANDER):
            self.deploy(name, "1.8.2")
        self.ports["haproxy"] = servers.start_haproxy(stack, monitoring, self.ports["storefront"])
        stack.start_python("shoppers", "shoppers.py", self._environment(), outsider=True)
        monitoring.export_host()
        monitoring.start()

    def deploy(self, name: str, version: str, settings: Mapping[str, str] | None = None) -> None:
        """Starts a service, in place of the running one if there is one. `settings` override its environment."""
        if name in self.stack.processes:
            self.stack.kill(name)
        env = self._environment() | {"PORT": str(self.ports[name]), "VERSION": version}
        if self.relay and name == "storefront":
            env["CATALOG_PORT"] = str(self.relay.port)
        if Extra.MEMBERS in self.extras:
            env["MEMBERS"] = "on"
        self._start(name, f"{name}.py", env | dict(settings or {}))
        self.stack.wait_for_port(name, self.ports[name])

    def start_job(self, name: str) -> None:
        """Starts one of programs/jobs.py's jobs, as a process group of that name."""
        self._start(name, "jobs.py", self._environment() | {"JOB": name})

    def _start(self, name: str, script: str, env: dict[str, str]) -> None:
        self.stack.start_python(name, script, env)
        if Extra.ONE_CORE in self.extras and name != BYSTANDER:
            # The interpreter is still starting, so all its threads and children inherit this.
            os.sched_setaffinity(self.stack.processes[name].pid, {max(os.sched_getaffinity(0))})

    def _environment(self) -> dict[str, str]:
        return {"DATA": str(self.data)} | {f"{name.upper()}_PORT": str(port) for name, port in self.ports.items()}
