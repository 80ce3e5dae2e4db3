{{- range list "gateway" "proxy" }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "mecha.metadata" (list $ .) | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "mecha.labels" (list $ .) | nindent 6 }}
{{- end }}
