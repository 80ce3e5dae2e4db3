{{- with .Values.seccomp.installer }}
{{- if .enabled }}
{{- $self := list $ "seccomp" }}
{{- $profile := required "seccomp.installer needs seccomp.profile" $.Values.seccomp.profile }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  # Releases of several namespaces can have their installers in one.
  name: {{ $.Release.Namespace }}-{{ include "mecha.name" $ }}-seccomp
  namespace: {{ .namespace | default $.Release.Namespace | quote }}
  labels: {{- include "mecha.labels" $self | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "mecha.labels" $self | nindent 6 }}
  template:
    metadata:
      labels: {{- include "mecha.labels" $self | nindent 8 }}
    spec:
      {{- include "mecha.pod" $ | nindent 6 }}
      terminationGracePeriodSeconds: 1
      securityContext:
        # The directory is root's. The container has no capability.
        runAsUser: 0
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: installer
          image: {{ quote $.Values.proxy.image }}
          command: [bash, -ec, 'echo "$PROFILE" >"$0.$HOSTNAME"; mv "$0.$HOSTNAME" "$0"; exec sleep infinity']
          args: [/profiles/{{ base $profile }}]
          env:
            - {name: PROFILE, value: {{ $.Files.Get "files/seccomp.json" | quote }}}
          resources:
            requests: {cpu: 1m, memory: 8Mi}
            limits: {memory: 64Mi}
          securityContext: {{- include "mecha.noPrivileges" . | nindent 12 }}
          volumeMounts: [{name: profiles, mountPath: /profiles}]
      volumes:
        - name: profiles
          hostPath:
            path: {{ printf "%s/seccomp/%s" .kubeletDirectory (dir $profile) | clean | quote }}
            type: DirectoryOrCreate
{{- end }}
{{- end }}
