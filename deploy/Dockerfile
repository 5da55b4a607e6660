# From the project's root: docker build -f deploy/Dockerfile -t inquest .
FROM rust:1.95-bookworm AS build
WORKDIR /build
COPY Cargo.toml Cargo.lock ./
COPY benches benches
COPY migrations migrations
COPY src src
RUN cargo build --release --locked

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && install -d -o 65532 -g 65532 /data
COPY --from=build /build/target/release/inquest /usr/local/bin/inquest
USER 65532:65532
WORKDIR /data
# Beyond loopback the manager starts only with INQUEST_AUTH__TOKEN.
ENV INQUEST_SERVER__LISTEN=0.0.0.0:8750 INQUEST_INVESTIGATOR__LISTEN=0.0.0.0:8751
EXPOSE 8750 8751
ENTRYPOINT ["inquest"]
CMD ["serve"]
