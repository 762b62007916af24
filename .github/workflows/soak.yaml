# The long runs, which would hold up every change.
name: Soak

on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  soak:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    # As in ci.yaml.
    container:
      image: python:3.13-bookworm
      options: --privileged --init
      volumes: [/tmp, /var/lib/containers]
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
          # The test of upgrades builds the last release.
          fetch-depth: 0
      - run: git config --global --add safe.directory "$PWD"
      - run: PYTHON=python3 .ci/run soak
