{{- $self := list . "proxy" }}
{{- $hasTls := not (empty .Values.tls.secretName) }}
{{- if eq $hasTls .Values.tls.terminatedByIngress }}
  {{- fail "tokens must not travel in the clear: set either tls.secretName or tls.terminatedByIngress" }}
{{- end }}
{{- if and .Values.tls.terminatedByIngress .Values.networkPolicy.enabled (not .Values.networkPolicy.clients) }}
  {{- fail "any pod could pass for the ingress: name it in networkPolicy.clients" }}
{{- end }}
{{- $files := dict "haproxy.cfg" (tpl (.Files.Get "files/haproxy.cfg") .) "proxy.sh" (.Files.Get "files/proxy.sh") }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "mecha.metadata" $self | nindent 2 }}
data: {{- toYaml $files | nindent 2 }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "mecha.metadata" $self | nindent 2 }}
spec:
  replicas: {{ .Values.proxy.replicas }}
  # By then its health checks have run, so that it agrees with the other proxies.
  minReadySeconds: 3
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 100%}
  selector:
    matchLabels: {{- include "mecha.labels" $self | nindent 6 }}
  template:
    metadata:
      labels: {{- include "mecha.labels" $self | nindent 8 }}
      annotations: {{ merge (dict "checksum/config" (toJson $files | sha256sum)) .Values.podAnnotations | toJson }}
    spec:
      {{- include "mecha.restrictedPod" $self | nindent 6 }}
      containers:
        - name: proxy
          image: {{ quote .Values.proxy.image }}
          command: [bash, /etc/proxy/proxy.sh, {{ include "mecha.drainDelay" . | quote }}]
          ports:
            - {name: clients, containerPort: 8443}
            - {name: probes, containerPort: 8404}
          readinessProbe:
            httpGet: {path: /readyz, port: probes}
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            tcpSocket: {port: probes}
            timeoutSeconds: 5
            failureThreshold: 6
          resources: {{ toJson .Values.proxy.resources }}
          securityContext: {{- include "mecha.noPrivileges" . | nindent 12 }}
          volumeMounts:
            - {name: config, mountPath: /etc/proxy, readOnly: true}
            {{- if $hasTls }}
            - {name: tls, mountPath: /etc/tls, readOnly: true}
            {{- end }}
      volumes:
        - name: config
          configMap: {name: {{ include "mecha.name" . }}-proxy}
        {{- if $hasTls }}
        - name: tls
          secret:
            secretName: {{ quote .Values.tls.secretName }}
            defaultMode: 0440
            items: [{key: tls.crt, path: tls.crt}, {key: tls.key, path: tls.crt.key}]
        {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "mecha.name" . }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "mecha.labels" $self | nindent 4 }}
  annotations: {{ toJson .Values.service.annotations }}
spec:
  type: {{ .Values.service.type }}
  {{- if ne .Values.service.type "ClusterIP" }}
  {{- if not $hasTls }}
    {{- fail "a Service that is open to the outside needs tls.secretName" }}
  {{- end }}
  # It keeps the client's address, by which wrong tokens are rate-limited.
  externalTrafficPolicy: Local
  {{- end }}
  selector: {{- include "mecha.labels" $self | nindent 4 }}
  ports:
    - {name: {{ ternary "https" "http" $hasTls }}, port: {{ ternary 443 80 $hasTls }}, targetPort: clients}
