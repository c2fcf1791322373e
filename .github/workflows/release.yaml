# A tag such as v0.1.0 publishes the images, the charts, and binaries for Linux and macOS.
name: release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+*"]

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 150
    # The suites need Debian and root, and run a kubelet and Docker of their own, whose files cannot lie on an overlay.
    container:
      image: buildpack-deps:bookworm
      options: --privileged --init --cgroupns=host --volume /tmp
    steps:
      # The tests build the last release from its commit.
      - uses: actions/checkout@v5
        with: {fetch-depth: 0}
      - uses: actions/setup-go@v6
        with: {go-version-file: go.mod}
      - uses: mamba-org/setup-micromamba@v2
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: .ci/run all

  binaries:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    strategy:
      matrix:
        platform: [linux_amd64, linux_arm64, darwin_amd64, darwin_arm64]
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-go@v6
        with: {go-version-file: go.mod, cache: false}
      - run: make dist VERSION="${GITHUB_REF_NAME#v}" PLATFORM=${{ matrix.platform }}
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.platform }}
          path: dist/*.tar.gz
          if-no-files-found: error

  images:
    needs: [test, binaries]
    runs-on: ubuntu-latest
    timeout-minutes: 90
    permissions:
      contents: read
      packages: write
    steps:
      - uses: actions/checkout@v5
      - uses: docker/setup-buildx-action@v3
      - uses: docker/login-action@v3
        with:
          registry: ghcr.io
          username: ${{ github.actor }}
          password: ${{ github.token }}
      # The compiler runs natively and cross-compiles, so no emulator is needed.
      - run: >-
          make images DOCKER_BUILD='docker buildx build' VERSION="${GITHUB_REF_NAME#v}"
          IMAGE_FLAGS='--platform=linux/amd64,linux/arm64 --push'

  publish:
    needs: images
    runs-on: ubuntu-latest
    timeout-minutes: 15
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v5
      - uses: azure/setup-helm@v4
      - uses: actions/download-artifact@v5
        with: {path: dist, pattern: "{linux,darwin}_*", merge-multiple: true}
      - name: Push the charts
        run: |
          make dist-charts VERSION="${GITHUB_REF_NAME#v}"
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          for chart in dist/charts/*.tgz; do
            helm push "$chart" oci://ghcr.io/basalt-sh/charts
          done
      - name: Create the release
        working-directory: dist
        env:
          PRERELEASE: ${{ contains(github.ref_name, '-') }}
        run: |
          mv charts/*.tgz .
          sha256sum -- *.tar.gz *.tgz >checksums.txt
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes --prerelease="$PRERELEASE" -- *.tar.gz *.tgz checksums.txt
