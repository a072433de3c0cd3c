# PostgreSQL with the extension, the HTTP API and the portal, started as `make serve` starts them. See docs/portal.md.

ARG BASE=debian:12-slim

# PostgreSQL's package must not create a cluster of its own.
FROM ${BASE} AS base
RUN mkdir -p /etc/postgresql-common/createcluster.d \
    && echo 'create_main_cluster = false' > /etc/postgresql-common/createcluster.d/webhooks.conf \
    && apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends postgresql-15 python3 ca-certificates \
        libcurl4 libc-ares2 libevent-core-2.1-7 libidn2-0 libseccomp2 \
    && rm -rf /var/lib/apt/lists/*
ENV PATH=/usr/lib/postgresql/15/bin:$PATH

FROM base AS build
WORKDIR /src
COPY scripts/lib scripts/lib
RUN bash -c 'source scripts/lib/common.sh && need_postgres "${SERVER_PACKAGES[@]}" && need_node'
COPY . .
RUN make -j"$(nproc)" install install-server DESTDIR=/staged

FROM base
COPY --from=build /staged /
COPY scripts/lib/serve.py scripts/lib/serve_demo.py /opt/webhooks/
RUN install -d -o postgres -g postgres /data
# The PG variables let `docker exec … psql` reach the database.
ENV WEBHOOKS_DATA=/data WEBHOOKS_HOST=0.0.0.0 PGHOST=/data/main PGPORT=5471 PGDATABASE=webhooks
USER postgres
VOLUME /data
EXPOSE 8071 5471
ENTRYPOINT ["python3", "/opt/webhooks/serve.py"]
