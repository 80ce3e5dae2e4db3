{{- $config := fromToml .Values.config }}
{{- with $config.Error }}
  {{- fail (printf "config is not valid TOML: %s" .) }}
{{- end }}
{{- if not (or $config.credentials $config.oidc) }}
  {{- fail "config must say who may call, with [credentials.NAME] or [oidc]" }}
{{- end }}

{{- /* A server with the pod's network could reach the cluster's API, and the gateway itself. */}}
{{- $policies := dict "[sandbox]" $config.sandbox }}
{{- range $name, $server := $config.servers }}
  {{- $_ := set $policies (printf "server %q" $name) $server.sandbox }}
{{- end }}
{{- range $place, $policy := $policies }}
  {{- with $policy }}
    {{- if .network }}
      {{- fail (printf "config: %s: network = true would open the cluster's network; name hosts in allow_hosts" $place) }}
    {{- end }}
    {{- if or .image (not (has (.backend | default "auto") (list "auto" "native"))) }}
      {{- fail (printf "config: %s: only the native backend can confine a server in a pod" $place) }}
    {{- end }}
    {{- if regexMatch `(?i)["@]kubernetes(\.default[^"]*|\.?(:\d+)?)"` (toJson (list .allow_hosts .secrets)) }}
      {{- fail (printf "config: %s: no server may reach the cluster's API" $place) }}
    {{- end }}
    {{- if regexMatch `(?i)["@](\[|([\d.]+|localhost)(:\d+)?")` (toJson (list .allow_hosts .secrets)) }}
      {{- fail (printf "config: %s: an address could be the cluster's API; give the host's name" $place) }}
    {{- end }}
    {{- $workspace := ternary (list .workspace) list (kindIs "string" .workspace) }}
    {{- range $path := concat (.ro | default list) (.rw | default list) $workspace }}
      {{- $dir := printf "%s/" (clean $path | trimSuffix "/") }}
      {{- range $own := list "/etc/mecha/" "/var/lib/mecha/" "/home/mecha/" "/tmp/" }}
        {{- if or (not (isAbs $path)) (hasPrefix $own $dir) (hasPrefix $dir $own) }}
          {{- fail (printf "config: %s: %q could hold Secrets or others' homes; grant a full path in the image" $place $path) }}
        {{- end }}
      {{- end }}
    {{- end }}
    {{- if or .memory .cpus .pids }}
      {{- fail (printf "config: %s: memory, cpus and pids cannot be enforced in a pod; set resources for the replica" $place) }}
    {{- end }}
  {{- end }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "mecha.metadata" (list . "gateway") | nindent 2 }}
data:
  mecha.toml: {{ quote .Values.config }}
  {{- with .Values.lock }}
  mecha.lock: {{ quote . }}
  {{- end }}
