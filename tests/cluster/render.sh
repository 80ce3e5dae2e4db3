#!/usr/bin/env bash
# Lints and renders the Helm chart, which needs no cluster.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../../deploy/helm"
config=$'[credentials.alice]\ntoken = { file = "tokens/alice" }\n[servers.notes]\ncommand = "notes"\n'
least=(--set 'image=team:1,publicUrl=https://mcp.example.com/mcp,tls.secretName=tls')
ingress=tls.secretName=,tls.terminatedByIngress=true
ingress_only="$ingress,networkPolicy.clients[0].ipBlock.cidr=10.0.0.0/8"

fail() {
    printf 'error: %s\n' "$@" >&2
    exit 1
}

# Renders with the values SET, and with the lines MORE at the end of the config.
render() {
    helm template team mecha --kube-version 1.34.0 "${least[@]}" --set "$1" \
        --set-literal "config=$config${2:-}" 2>&1
}

renders() {
    local output text
    output=$(render "$1") || fail "$1 was refused" "$output"
    for text in "${@:2}"; do
        [[ $output == *"$text"* ]] || fail "with $1, the chart lacks: $text"
    done
}

refuses() {
    local output
    if output=$(render "${@:2}"); then fail "this was accepted: ${*:2}"; fi
    [[ $output == *"$1"* ]] || fail "the refusal of ${*:2} lacks: $1" "$output"
}

helm lint --quiet --strict mecha --kube-version 1.34.0 "${least[@]}" --set-literal "config=$config"

renders '' 'replicas: 3' 'ssl crt' 'port: 443,' 'kind: NetworkPolicy' 'kind: PodDisruptionBudget'
[[ $(render '') != *hostPath* ]] || fail "the default has a directory of the node"
renders "$ingress_only" 'port: 80,' 'forwardfor if-none'
renders autoscaling.enabled=true 'kind: HorizontalPodAutoscaler'
[[ $(render autoscaling.enabled=true) != *'replicas: 3'* ]] || fail "an upgrade would undo the scaling"
renders seccomp.installer.enabled=true 'path: "/var/lib/kubelet/seccomp/mecha"'
renders 'secrets={tokens},lock=x,homes.existingClaim=homes,fetchPackages=true' \
    /etc/mecha/tokens 'mecha.lock: "x"' 'claimName: "homes"' /var/cache/mecha
renders httpLimits.body_bytes=1000000,httpLimits.session_timeout=1h,appArmorProfile=mecha \
    body_bytes=1000000 session_timeout=1h 'localhostProfile: "mecha"'
renders 'service.type=LoadBalancer,networkPolicy.scrapers[0].ipBlock.cidr=10.0.0.0/8' \
    'externalTrafficPolicy: Local' 'port: 9090}]'

refuses replica replica=3
refuses /replicas replicas=0
refuses /image image=
refuses /publicUrl publicUrl=http://mcp.example.com/mcp
refuses /seccomp/profile seccomp.profile=../mecha.json
refuses 'in the clear' tls.secretName=
refuses 'in the clear' tls.terminatedByIngress=true
refuses 'open to the outside' "$ingress_only,service.type=NodePort"
refuses 'pass for the ingress' "$ingress"
refuses maxReplicas autoscaling.enabled=true,autoscaling.minReplicas=11
refuses 'not valid TOML' '' 'args = ['
refuses "cluster's network" '' 'sandbox.network = true'
refuses "cluster's network" '' $'[sandbox]\nnetwork = true'
refuses 'native backend' '' 'sandbox = { backend = "none" }'
refuses 'native backend' '' 'sandbox.image = "notes"'
refuses "cluster's API" '' 'sandbox.allow_hosts = ["kubernetes.default.svc:443"]'
for host in 10.96.0.1 10.96.0.1:443 '[fd00::1]:443' localhost:9090; do
    refuses "host's name" '' "sandbox.allow_hosts = ['$host']"
done
for grant in 'ro = ["tokens"]' 'rw = ["/"]' 'ro = ["/srv/../etc/mecha/tokens"]' 'workspace = "/var/lib"'; do
    refuses 'could hold Secrets' '' "sandbox.$grant"
done
render '' 'sandbox = { ro = ["/srv/docs"], workspace = false, allow_hosts = ["1password.com"] }' >/dev/null
refuses 'cannot be enforced' '' 'sandbox.memory = "1g"'
render '' 'sandbox = { network = false, allow_hosts = ["kubernetes.io"] }' >/dev/null
config='' refuses 'who may call' '' 'servers.notes.command = "notes"'
