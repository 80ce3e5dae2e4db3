#!/bin/sh
# Starts the browser of mecha's --browser: headless, and with its own sandbox on.

# Two launches of a server share a home, but not their process ids, which the browser's own lock
# goes by. The second gets a temporary profile.
is_in_use() {
    mkdir -p -- "$1" && command exec 9>>"$1/mecha-profile.lock" && {
        flock -n 9
        [ $? = 1 ]
    }
}

for argument; do
    shift
    # A switch has one dash or two.
    case $argument in
    --*) switch=${argument#-} ;;
    *) switch=$argument ;;
    esac
    case $switch in
    -headless | -headless=*) continue ;;
    -no-sandbox* | -no-zygote* | -single-process* | -disable-*-sandbox*) continue ;;
    -user-data-dir=?*) is_in_use "${argument#*=}" && continue ;;
    esac
    set -- "$@" "$argument"
done

# No policy turns these two services off. The browser refuses port 1 without connecting.
exec @PROGRAM@ --headless --no-first-run --disable-background-networking \
    --component-updater=url-source=http://localhost:1/ --autofill-server-url=http://localhost:1/ "$@"
