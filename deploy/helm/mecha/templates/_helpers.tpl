{{- define "mecha.name" -}}
{{ ternary .Release.Name (printf "%s-mecha" .Release.Name) (contains "mecha" .Release.Name) | trunc 50 | trimSuffix "-" }}
{{- end }}

{{/* The labels that select a component. It takes (list $ COMPONENT), as does the next. */}}
{{- define "mecha.labels" -}}
app.kubernetes.io/name: mecha
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "mecha.metadata" -}}
name: {{ include "mecha.name" (first .) }}-{{ last . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels: {{- include "mecha.labels" . | nindent 2 }}
{{- end }}

{{/* What every pod of the chart has. */}}
{{- define "mecha.pod" -}}
automountServiceAccountToken: false
enableServiceLinks: false
imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
nodeSelector: {{ toJson .Values.nodeSelector }}
tolerations: {{ toJson .Values.tolerations }}
{{- end }}

{{/* The same for the two Deployments, with (list $ COMPONENT). */}}
{{- define "mecha.restrictedPod" -}}
{{ include "mecha.pod" (first .) }}
terminationGracePeriodSeconds: {{ add (first .).Values.drainSeconds (include "mecha.drainDelay" .) 10 }}
securityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
topologySpreadConstraints:
  - maxSkew: 1
    topologyKey: kubernetes.io/hostname
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels: {{- include "mecha.labels" . | nindent 8 }}
{{- end }}

{{- define "mecha.noPrivileges" -}}
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
capabilities: {drop: [ALL]}
{{- end }}

{{/* The seconds for which a stopping pod still takes requests, until those in front have noticed. */}}
{{- define "mecha.drainDelay" }}8{{ end }}
