# The server: sshd, borg and borg-server. deploy/images builds it.
# The other Dockerfile has the same stage, so that the second image gets it from the cache.
FROM docker.io/library/rust:1.95-trixie AS build
WORKDIR /source
COPY . .
RUN cargo build --locked --release --package borg-operator --package borg-server \
    && install -D -t /out target/release/borg-operator target/release/borg-server

FROM docker.io/library/debian:trixie-slim
# Remove the host keys that openssh-server generates, because every copy of this image would share them.
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
        borgbackup libnss-wrapper openssh-server \
    && rm -rf /var/lib/apt/lists/* /etc/ssh/ssh_host_* \
    && useradd --uid 1000 --home-dir /tmp --password '*' borg
COPY deploy/borg /usr/local/bin/
RUN chmod 755 /usr/local/bin/borg
USER 1000:1000
EXPOSE 2222 8022 8080
ENTRYPOINT ["borg-server"]
COPY --from=build /out/borg-server /usr/local/bin/
# A program that was built outside this file may need a newer C library, or another processor.
RUN ["borg-server", "--version"]
