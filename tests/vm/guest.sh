#!/usr/bin/env bash
# What runs in a Debian machine, as its logged-in user. The programs are beside this file.
set -uo pipefail
failed=()

check() {
    echo "==> $*"
    "$@" || failed+=("$*")
}

is_a_systemd_login() {
    ((EUID != 0)) && grep -x "0::/user.slice/user-$EUID.slice/session-.*" /proc/self/cgroup
}

# The rest then runs under the profile.
profile_loads_and_attaches() {
    sudo install --mode=644 /mnt/apparmor /etc/apparmor.d/mecha-run &&
        sudo apparmor_parser --replace /etc/apparmor.d/mecha-run &&
        mecha-run -- cat /proc/self/attr/current | grep '^mecha-run '
}

# tests TARGET FILTER...: each filter must still name a test.
tests() {
    local target=/usr/local/bin/$1 filter
    shift
    for filter; do
        [[ $filter == --* ]] || "$target" --list "$filter" | grep ': test$' >/dev/null ||
            { echo "no test is named $filter" && return 1; }
    done
    "$target" "$@"
}

# The machine has no Docker engine, so a test that tries each backend leaves that one out.
nothing_else_was_skipped() {
    ! grep -v 'name no Docker engine' "$MECHA_TEST_SKIP_LOG"
}

export MECHA_TEST_BIN=/usr/local/bin/mecha-run MECHA_TEST_SKIP_LOG=$HOME/skipped
: >"$MECHA_TEST_SKIP_LOG"
sudo install /mnt/bin/* /usr/local/bin && mkdir work && cd work || exit
uname -sr
systemctl --version | sed -n 1p
sudo apparmor_parser --version | sed -n 1p

check is_a_systemd_login
check profile_loads_and_attaches
check mecha-run doctor
check tests confinement suite::native_keeps suite::the_suite_fails suite::the_network_flag \
    openat2::every_flag openat2::tars_calls equivalence::databases
check tests egress names:: forwards::plain_tcp clients::curl secrets::the_host_gets
# Those two are about cgroup v1. One at a time, since one measures its share of a core.
check tests resources limits:: --skip=the_callers_own --skip=without_a_delegated --test-threads=1
check nothing_else_was_skipped

if ((${#failed[@]})); then printf 'failed: %s\n' "${failed[@]}"; else echo 'every check passed'; fi
