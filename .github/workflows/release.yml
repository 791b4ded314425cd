# Pushing a tag such as v0.1.0 tests it, builds the zips and the command, and publishes them as a release.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 22
      - uses: opentofu/setup-opentofu@v1
        with:
          tofu_wrapper: false
      - run: rustup update stable
      - name: The tag is the version
        run: grep -qxF "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
      - run: .ci/run
      - run: scripts/check-install

  lambda:
    runs-on: ubuntu-24.04
    strategy:
      matrix:
        architecture: [x86_64, arm64]
    steps:
      - uses: actions/checkout@v4
      - run: rustup update stable
      - run: scripts/package ${{ matrix.architecture }}
      - uses: actions/upload-artifact@v4
        with:
          name: lambda-${{ matrix.architecture }}
          path: dist/*.zip

  command:
    runs-on: ${{ matrix.runner }}
    # The command needs a glibc as new as the one that it was built with, so Linux builds on an older one.
    container: ${{ matrix.image }}
    strategy:
      matrix:
        include:
          - {runner: ubuntu-24.04, image: "ubuntu:22.04", platform: linux-x86_64}
          - {runner: ubuntu-24.04-arm, image: "ubuntu:22.04", platform: linux-arm64}
          - {runner: macos-15, platform: macos-arm64}
    steps:
      - name: Install the toolchain that the runners have and the image lacks
        if: matrix.image
        run: |
          apt-get update && apt-get install --yes build-essential cmake curl git python3
          curl --proto '=https' --fail --silent --show-error https://sh.rustup.rs | sh -s -- -y --profile minimal
          echo "$HOME/.cargo/bin" >>"$GITHUB_PATH"
      - uses: actions/checkout@v4
      - run: rustup update stable
      - run: cargo build --release --locked --package backstop-cli
      - run: target/release/backstop run trial.db --input examples/orders.jsonl --skip-waits -- examples/handle-order.sh
      - run: tar -czf backstop-${{ matrix.platform }}.tar.gz LICENSE -C target/release backstop
      - uses: actions/upload-artifact@v4
        with:
          name: command-${{ matrix.platform }}
          path: backstop-*.tar.gz

  publish:
    needs: [check, lambda, command]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - run: cp ../deploy/template.yaml . && sha256sum -- * >../SHA256SUMS
        working-directory: dist
      - run: gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes dist/* SHA256SUMS
        env:
          GH_TOKEN: ${{ github.token }}
