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
