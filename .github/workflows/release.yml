name: Release

# A tag publishes. A run by hand only builds and tests.
on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        include:
          - { runner: ubuntu-24.04, target: x86_64-unknown-linux-musl }
          - { runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-musl }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    env:
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-node@v4
        with:
          node-version: 22
      - name: Prepare the machine
        run: |
          rustup toolchain install 1.95.0 --profile minimal --target "$TARGET"
          rustup default 1.95.0
          sudo apt-get update --quiet
          sudo apt-get install --yes --quiet musl-tools python3-venv
          # The tests install the program where no AppArmor profile covers it.
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: cargo xtask dist --target "$TARGET" --test
      - name: Compare the tag with the version
        if: github.ref_type == 'tag'
        run: test -f "target/dist/mecha-run-${GITHUB_REF_NAME#v}.tgz"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: target/dist
          if-no-files-found: error

  pypi:
    if: github.event_name == 'push'
    needs: build
    runs-on: ubuntu-24.04
    environment: release
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - run: mkdir dist && mv ./*.whl dist
      - uses: pypa/gh-action-pypi-publish@release/v1

  npm:
    if: github.event_name == 'push'
    needs: build
    runs-on: ubuntu-24.04
    environment: release
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          pattern: "*-musl"
      # Trusted publishing needs npm 11.5.1, which comes with this Node.js.
      - uses: actions/setup-node@v4
        with:
          node-version: 24
      - name: Publish the platforms' packages, and then the one that depends on them
        run: |
          for package in ./*/mecha-run-linux-*.tgz ./x86_64-*/mecha-run-[0-9]*.tgz; do
            npm publish "$package"
          done

  github:
    needs: [pypi, npm]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - run: gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes ./*.tar.gz* ./*.deb*
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
