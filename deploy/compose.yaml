# TOKEN=… INGEST_TOKEN=… POSTGRES_PASSWORD=… docker compose -f deploy/compose.yaml up
# The password goes into an address, so keep it to letters and digits.
name: inquest

x-inquest: &inquest
  build: { context: .., dockerfile: deploy/Dockerfile }
  restart: unless-stopped
  read_only: true
  stop_grace_period: 30s
  volumes: ["./inquest.toml:/data/inquest.toml:ro"]
  environment:
    INQUEST_AUTH__TOKEN: ${TOKEN:?set TOKEN}
    INQUEST_AUTH__INGEST_TOKEN: ${INGEST_TOKEN:?set INGEST_TOKEN}
    INQUEST_DATABASE__URL: postgres://inquest:${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD}@postgres/inquest
    INQUEST_QUEUE__REDIS_URL: redis://redis
    INQUEST_SERVER__PUBLIC_URL: ${PUBLIC_URL:-http://127.0.0.1:8750}
  depends_on:
    postgres: { condition: service_healthy }
    redis: { condition: service_started }

services:
  manager:
    <<: *inquest
    command: [manager]
    ports: ["127.0.0.1:8750:8750"]

  investigator:
    <<: *inquest
    command: [investigator]
    deploy: { replicas: 2 }

  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: inquest
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, inquest]
      interval: 2s
      retries: 30

  redis:
    image: redis:7
    restart: unless-stopped
    command: [redis-server, --save, ""]

volumes:
  postgres:
