{{- $this := list . "clamd" }}
{{- $signatures := .Values.clamd.signatures }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "lazaret.metadata" $this | nindent 2 }}
spec:
  # One replica, since the API must know which clamd it has shut down.
  replicas: 1
  # The old pod serves until the new pod has loaded its signatures.
  strategy: {rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}
  selector:
    matchLabels: {{- include "lazaret.selector" $this | nindent 6 }}
  template:
    metadata:
      labels: {{- include "lazaret.selector" $this | nindent 8 }}
    spec:
      {{- include "lazaret.pod" $this | nindent 6 }}
      terminationGracePeriodSeconds: 35
      containers:
        - {{ include "lazaret.container" (list . "clamd" "probes") | nindent 10 | trim }}
          # The pod keeps serving until the Service has dropped it.
          lifecycle: {preStop: {sleep: {seconds: 5}}}
          ports:
            - {name: clamd, containerPort: 3310}
            - {name: probes, containerPort: 8084}
          env:
            - {name: LAZARET_UPDATE, value: {{ empty $signatures.volume | quote }}}
            {{- with $signatures.mirror }}
            - {name: LAZARET_MIRROR, value: {{ . | replace "$" "$$" | quote }}}
            {{- end }}
          resources: {{- toYaml .Values.clamd.resources | nindent 12 }}
          volumeMounts:
            - {name: scratch, mountPath: /tmp}
            - {name: signatures, mountPath: /var/lib/clamav, readOnly: {{ not (empty $signatures.volume) }}}
      volumes:
        - name: scratch
          emptyDir: {medium: Memory, sizeLimit: 1536Mi}
        - name: signatures
          {{- $signatures.volume | default (dict "emptyDir" (dict "sizeLimit" "2Gi")) | toYaml | nindent 10 }}
---
{{ include "lazaret.service" (list . "clamd" "clamd" 3310) }}
