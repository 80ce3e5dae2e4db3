{{- $self := list . "gateway" }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "mecha.metadata" $self | nindent 2 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ .Values.replicas }}
  {{- end }}
  # An old replica goes only once every proxy can know of the new one.
  minReadySeconds: {{ add .Values.dnsTtlSeconds 3 }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}
  selector:
    matchLabels: {{- include "mecha.labels" $self | nindent 6 }}
  template:
    metadata:
      labels: {{- include "mecha.labels" $self | nindent 8 }}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      {{- include "mecha.restrictedPod" $self | nindent 6 }}
      containers:
        - name: gateway
          image: {{ quote .Values.image }}
          command: [mecha-run, serve]
          args:
            - --config=/etc/mecha/mecha.toml
            - --watch
            - --backend=native
            - --no-ask-hosts
            - --http=0.0.0.0:8080
            - {{ print "--public-url=" .Values.publicUrl | quote }}
            - --behind-tls-proxy
            - --metrics=0.0.0.0:9090
            - --log-format=json
            - --events=/dev/stdout
            - --http-limit=drain_delay={{ include "mecha.drainDelay" . }}s
            - --http-limit=drain_timeout={{ .Values.drainSeconds }}s
            {{- range $name, $value := .Values.httpLimits }}
            - {{ printf "--http-limit=%s=%s" $name (toJson $value | trimAll `"`) | quote }}
            {{- end }}
          env: {{ toJson .Values.env }}
          ports:
            - {name: http, containerPort: 8080}
            - {name: metrics, containerPort: 9090}
          # Both are patient with a busy replica, for the reason in haproxy.cfg.
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 30
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 30
            failureThreshold: 6
          resources: {{ toJson .Values.resources }}
          securityContext:
            {{- include "mecha.noPrivileges" . | nindent 12 }}
            {{- with .Values.seccomp.profile }}
            seccompProfile: {type: Localhost, localhostProfile: {{ quote . }}}
            {{- end }}
            {{- with .Values.appArmorProfile }}
            appArmorProfile: {type: Localhost, localhostProfile: {{ quote . }}}
            {{- end }}
          volumeMounts:
            - {name: config, mountPath: /etc/mecha, readOnly: true}
            {{- range $index, $name := .Values.secrets }}
            - {name: secret-{{ $index }}, mountPath: /etc/mecha/{{ $name }}, readOnly: true}
            {{- end }}
            - {name: home, mountPath: /home/mecha}
            - {name: data, mountPath: /var/lib/mecha}
            - {name: tmp, mountPath: /tmp}
            {{- if .Values.fetchPackages }}
            - {name: packages, mountPath: /var/cache/mecha}
            {{- end }}
      volumes:
        - name: config
          configMap: {name: {{ include "mecha.name" . }}-gateway}
        {{- range $index, $name := .Values.secrets }}
        - name: secret-{{ $index }}
          secret: {secretName: {{ quote $name }}, defaultMode: 0440}
        {{- end }}
        - {name: home, emptyDir: {}}
        - name: data
          {{- with .Values.homes.existingClaim }}
          persistentVolumeClaim: {claimName: {{ quote . }}}
          {{- else }}
          emptyDir: {}
          {{- end }}
        - {name: tmp, emptyDir: {}}
        {{- if .Values.fetchPackages }}
        - {name: packages, emptyDir: {}}
        {{- end }}
---
# Its DNS records are the ready replicas.
apiVersion: v1
kind: Service
metadata: {{- include "mecha.metadata" $self | nindent 2 }}
spec:
  clusterIP: None
  selector: {{- include "mecha.labels" $self | nindent 4 }}
  ports:
    - {name: http, port: 8080}
    - {name: metrics, port: 9090}
