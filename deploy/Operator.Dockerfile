# The operator. deploy/images builds it.
FROM docker.io/library/rust:1.95-trixie AS build
WORKDIR /source
COPY . .
RUN cargo build --locked --release --package borg-operator \
    && install -D target/release/borg-operator /out/borg-operator

FROM docker.io/library/debian:trixie-slim
USER 65532:65532
EXPOSE 8080
ENTRYPOINT ["borg-operator"]
COPY --from=build /out/borg-operator /usr/local/bin/
