# The operator. deploy/images builds it.
FROM rust:1.95-trixie AS build
WORKDIR /source
COPY . .
RUN cargo build --locked --release --package borg-operator \
    && install -D target/release/borg-operator /out/borg-operator

FROM debian:trixie-slim
USER 65532:65532
EXPOSE 8080
ENTRYPOINT ["borg-operator"]
COPY --from=build /out/borg-operator /usr/local/bin/
