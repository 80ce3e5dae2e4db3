#!/usr/bin/env bash
# Runs HAProxy, gives it a renewed certificate, and lets it drain DELAY seconds after a stop signal.
#
#   proxy.sh DELAY
set -u
certificate=/etc/tls/tls.crt

ask_haproxy() {
    exec 3<>/dev/tcp/127.0.0.1/9999 && printf '%s\n\n' "$1" >&3 && cat <&3
}

# A reload would forget the replicas for a moment, so the running process is told.
follow_certificate() {
    local pem loaded=
    while sleep 5; do
        pem=$(cat "$certificate" <(echo) "$certificate.key" | tr -d '\r' | tr -s '\n')
        if [[ $pem == "$loaded" ]]; then continue; fi
        ask_haproxy "set ssl cert $certificate <<"$'\n'"$pem"
        if [[ $(ask_haproxy "commit ssl cert $certificate") == *Success* ]]; then loaded=$pem; fi
    done
}

haproxy -db -f /etc/proxy/haproxy.cfg &
haproxy=$!
if [[ -e $certificate ]]; then follow_certificate & fi

# The Service still sends new connections here for a moment.
trap 'sleep "$1"; kill -USR1 "$haproxy"; wait "$haproxy"; exit' TERM USR1
wait "$haproxy"
