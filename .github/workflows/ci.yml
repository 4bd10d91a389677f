# This workflow has not run yet: `.ci/policy` checks it with actionlint, and the scripts have run on Debian 12.
name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  quick:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - run: .ci/quick

  macos:
    runs-on: macos-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - run: .ci/portable

  full:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    container:
      image: rust:1-bookworm
      # The tests use perf events, ptrace and namespaces.
      options: --privileged
    steps:
      - uses: actions/checkout@v4
        with:
          # `.ci/compat` reads the released commit.
          fetch-depth: 0
      - uses: mamba-org/setup-micromamba@v2
      - run: git config --global --add safe.directory "$PWD"
      - run: rustup component add clippy rustfmt
      # The public test data is not in the repository.
      - run: .ci/run --without-data
