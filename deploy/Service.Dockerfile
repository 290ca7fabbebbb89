# The server: sshd, borg and borg-server. deploy/images builds it.
# The other Dockerfile has the same stage, so that the second image gets it from the cache.
FROM docker.io/library/rust:1.95-trixie AS build
WORKDIR /source
COPY . .
RUN cargo build --locked --release --package borg-operator --package borg-server \
    && install -D -t /out target/release/borg-operator target/release/borg-server

# Debian's Borg 1.4.0 extracts through the symbolic links of a forged archive (CVE-2026-62268).
FROM docker.io/library/debian:trixie-slim AS borg
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
        gcc libacl1-dev libc6-dev liblz4-dev libssl-dev libxxhash-dev libzstd-dev \
        python3-dev python3-pip python3-pkgconfig python3-setuptools-scm
# Pass these to build behind a mirror.
ARG PIP_INDEX_URL PIP_CERT
RUN echo 'borgbackup==1.4.5 --hash=sha256:4f9a5fe584c504b15485841236750dea16aa7cd2ddbc4a594e9d2ce5c49c4508' >/tmp/pinned \
    && CFLAGS='-O2 -g0' pip install --no-build-isolation --no-deps --root /out --requirement /tmp/pinned \
    && rm -r /out/usr/local/bin

FROM docker.io/library/debian:trixie-slim
# Remove the host keys that openssh-server generates, because every copy of this image would share them.
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
        libnss-wrapper openssh-server python3-msgpack python3-packaging \
    && rm -rf /var/lib/apt/lists/* /etc/ssh/ssh_host_* \
    && useradd --uid 1000 --home-dir /tmp --password '*' borg
COPY --from=borg /out/ /
COPY deploy/borg /usr/local/bin/
RUN chmod 755 /usr/local/bin/borg && borg --version
USER 1000:1000
EXPOSE 2222 8022 8080
ENTRYPOINT ["borg-server"]
COPY --from=build /out/borg-server /usr/local/bin/
# A program that was built outside this file may need a newer C library, or another processor.
RUN ["borg-server", "--version"]
