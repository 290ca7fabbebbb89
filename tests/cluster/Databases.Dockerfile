# PostgreSQL and etcd with their clients, for the tests of deploy/examples/.
FROM docker.io/library/debian:trixie-slim
# LLVM serves only PostgreSQL's JIT, and would double the image.
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends etcd-client etcd-server postgresql-17 \
    && rm -rf /var/lib/apt/lists/* /var/cache/apt/* /usr/lib/*/libLLVM* /usr/lib/*/libz3* \
    && useradd --uid 1000 --home-dir /tmp database
ENV PATH=/usr/lib/postgresql/17/bin:/usr/bin:/bin
