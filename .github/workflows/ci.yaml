# Tests every change, and publishes a tag. CONTRIBUTING.md has the procedure.
name: CI

on:
  pull_request:
  push:
    branches: [main]
    tags: ["v*"]

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

defaults:
  run:
    shell: bash

jobs:
  version:
    runs-on: ubuntu-24.04
    timeout-minutes: 5
    outputs:
      registry: ${{ steps.registry.outputs.name }}
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - name: Compare the tag with the project's version
        if: github.ref_type == 'tag'
        run: scripts/check-version "$GITHUB_REF_NAME"
      # An owner's name may have capitals, and an image's may not.
      - name: Name the registry
        id: registry
        run: echo "name=ghcr.io/${GITHUB_REPOSITORY_OWNER,,}" >>"$GITHUB_OUTPUT"

  test:
    needs: version
    strategy:
      fail-fast: false
      matrix:
        part: [test, integration, e2e]
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    # .ci/run wants root on Debian, and starts a Kubernetes node. Buildah and containerd cannot
    # put their overlays on the container's own, hence the volumes.
    container:
      image: python:3.13-bookworm
      options: --privileged --init
      volumes: [/tmp, /var/lib/containers]
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      # Debian's is too old for Azurite.
      - uses: actions/setup-node@v6
        with:
          node-version: 22
      - run: PYTHON=python3 .ci/run ${{ matrix.part }}
      - name: Keep each test's outcome and duration
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: reports-${{ matrix.part }}
          path: build/reports
          overwrite: true

  images:
    if: github.ref_type == 'tag'
    needs: [version, test]
    strategy:
      matrix:
        image: [operator, runtime, runtime-cuda, runtime-tensorflow, runtime-tabular]
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    permissions:
      contents: read
      packages: write
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - name: Log in
        env:
          TOKEN: ${{ github.token }}
        run: docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
      - name: Build, try and push
        env:
          REGISTRY: ${{ needs.version.outputs.registry }}
          IMAGE: ${{ matrix.image }}
          BUILD_FLAGS: >-
            --label org.opencontainers.image.source=${{ github.server_url }}/${{ github.repository }}
            --label org.opencontainers.image.revision=${{ github.sha }}
        run: scripts/publish-image "$IMAGE"

  publish:
    needs: [version, images]
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: write
      packages: write
    env:
      REGISTRY: ${{ needs.version.outputs.registry }}
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - run: make dist
      - name: Log in and publish
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          scripts/publish
