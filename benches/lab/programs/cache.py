"""The connection to Redis."""

from redis import Redis
from redis.backoff import NoBackoff
from redis.retry import Retry

import web


def connect(timeout: float | None = 1) -> Redis:
    """Without retries, so that a failure reaches the caller within the timeout."""
    return Redis("127.0.0.1", web.port("redis"), socket_timeout=timeout, retry=Retry(NoBackoff(), 0), protocol=2)
