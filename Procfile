redis: redis-server --bind 127.0.0.1 --port 8752 --save ""
manager: INQUEST_QUEUE__REDIS_URL=redis://127.0.0.1:8752 cargo run --release -- manager
investigator: INQUEST_QUEUE__REDIS_URL=redis://127.0.0.1:8752 cargo run --release -- investigator
