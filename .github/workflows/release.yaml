name: Release

# A tag such as isvc-manager/v0.2.0 publishes that component alone. Go's proxy serves apis from its tag.
on:
  push:
    tags: ["*/v*", "!apis/*"]

permissions:
  contents: write
  packages: write

jobs:
  release:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
          cache-dependency-path: "**/go.sum"
      - uses: mamba-org/setup-micromamba@v3
      - name: Check the tag against versions.yaml
        run: |
          grep --line-regexp --fixed-strings "${GITHUB_REF_NAME%/*}: ${GITHUB_REF_NAME##*/}" versions.yaml
      - name: Publish
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          make dist PUSH=1 COMPONENTS="${GITHUB_REF_NAME%/*}" REGISTRY="ghcr.io/${GITHUB_REPOSITORY_OWNER,,}"
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes dist/*
