# The operator. deploy/images builds it.
# The other Dockerfile has the same stage, so that the second image gets it from the cache.
FROM docker.io/library/rust:1.95-trixie AS build
WORKDIR /source
COPY . .
RUN cargo build --locked --release --package borg-operator --package borg-server \
    && install -D -t /out target/release/borg-operator target/release/borg-server

FROM docker.io/library/debian:trixie-slim
USER 65532:65532
EXPOSE 8080
ENTRYPOINT ["borg-operator"]
COPY --from=build /out/borg-operator /usr/local/bin/
