{{- if .Values.networkPolicy.enabled }}
{{- $gateway := list . "gateway" }}
{{- $proxy := list . "proxy" }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "mecha.metadata" $gateway | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "mecha.labels" $gateway | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: 8080}]
      from:
        - podSelector:
            matchLabels: {{- include "mecha.labels" $proxy | nindent 14 }}
    {{- with .Values.networkPolicy.scrapers }}
    - ports: [{port: 9090}]
      from: {{ toJson . }}
    {{- end }}
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    {{- range .Values.networkPolicy.egress }}
    - {{ toJson . }}
    {{- end }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "mecha.metadata" $proxy | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "mecha.labels" $proxy | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: 8443}]
      from: {{ toJson .Values.networkPolicy.clients }}
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    - ports: [{port: 8080}]
      to:
        - podSelector:
            matchLabels: {{- include "mecha.labels" $gateway | nindent 14 }}
{{- end }}
