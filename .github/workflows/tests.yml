name: tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    # .ci/run is written for Debian, and the tests make namespaces and loop disks of their own.
    container:
      image: debian:12
      options: --privileged --init --volume /dev:/dev --volume /tmp
    steps:
      - uses: actions/checkout@v4
      # .ci/managers gets conda, pixi and the newest Node with it.
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: .ci/run

  macos:
    runs-on: macos-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: brew install tmux git-lfs
      - run: make test
