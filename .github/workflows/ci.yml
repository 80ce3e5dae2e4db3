name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: true

jobs:
  ci:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    # `.ci/run` needs Debian and root. It makes namespaces and cgroups, and starts a Docker engine,
    # which refuses to run where it can see the runner's own bridge.
    container:
      image: rust:1.95-bookworm
      options: --privileged --cgroupns=host --init
      # The engine cannot keep its layers on the container's overlay file system.
      volumes:
        - /tmp
        - /var/tmp
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - name: Prepare the machine
        run: |
          rustup component add clippy rustfmt
          git config --system --add safe.directory "$GITHUB_WORKSPACE"
          # Ubuntu's kernel would refuse user namespaces to the tests' unprivileged user.
          echo 0 > /proc/sys/kernel/apparmor_restrict_unprivileged_userns
      - run: .ci/run
