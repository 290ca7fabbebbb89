# Runs for a tag such as v0.2.0. It needs the variables REGISTRY and REGISTRY_USER, and the secret REGISTRY_PASSWORD.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

env:
  REGISTRY: ${{ vars.REGISTRY }}

jobs:
  check:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - name: The tag is the version, and a registry is set
        run: |
          grep -qxF "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
          test -n "$REGISTRY"
      - run: rustup toolchain install 1.95 --profile minimal
      - run: cargo +1.95 test --locked

  plugin:
    needs: check
    strategy:
      matrix:
        include:
          # A program that is built on the older Debian also works with an older C library.
          - {runner: ubuntu-24.04, container: "rust:1.95-bookworm"}
          - {runner: ubuntu-24.04-arm, container: "rust:1.95-bookworm"}
          - {runner: macos-15-intel, container: ""}
          - {runner: macos-15, container: ""}
    runs-on: ${{ matrix.runner }}
    container: ${{ matrix.container }}
    steps:
      - uses: actions/checkout@v5
      - run: rustup toolchain install 1.95 --profile minimal
      - run: RUSTUP_TOOLCHAIN=1.95 deploy/package
      - uses: actions/upload-artifact@v4
        with:
          name: plugin-${{ matrix.runner }}
          path: target/dist/*.tar.gz
          if-no-files-found: error

  images:
    needs: check
    strategy:
      matrix:
        include:
          - {runner: ubuntu-24.04, arch: amd64}
          - {runner: ubuntu-24.04-arm, arch: arm64}
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v5
      - &login
        name: Log in to the registry
        env:
          LOGIN: ${{ vars.REGISTRY_USER }}
          PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
        run: docker login "${REGISTRY%%/*}" --username "$LOGIN" --password-stdin <<<"$PASSWORD"
      - run: TAG="${GITHUB_REF_NAME#v}-${{ matrix.arch }}" deploy/images "$REGISTRY"

  publish:
    needs: [plugin, images]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v5
      - *login
      - name: Join the architectures under one tag
        run: |
          for name in borg-operator borg-server; do
            image=$REGISTRY/$name:${GITHUB_REF_NAME#v}
            docker buildx imagetools create --tag "$image" "$image-amd64" "$image-arm64"
          done
      - uses: actions/download-artifact@v5
        with:
          path: target/dist
          merge-multiple: true
      - run: deploy/package --no-archive --url "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/releases/download/$GITHUB_REF_NAME"
      - env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes target/dist/*
