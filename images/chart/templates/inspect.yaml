{{- $this := list . "inspect" }}
{{- $values := .Values.inspect }}
{{- /* The file, and a second view of it. */}}
{{- $scratchMiB := add 16 (mul 3 .Values.limits.maxMiB) }}
{{- /* With several CPUs, one more pdftoppm runs beside the others. */}}
{{- $tools := add $values.cpus (min 1 (sub $values.cpus 1)) }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "lazaret.metadata" $this | nindent 2 }}
spec:
  replicas: {{ $values.replicas | int }}
  # The session cap has room for one more.
  strategy: {rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}
  selector:
    matchLabels: {{- include "lazaret.selector" $this | nindent 6 }}
  template:
    metadata:
      labels: {{- include "lazaret.selector" $this | nindent 8 }}
      annotations:
        lazaret/holds: {{ $values.secret }}
    spec:
      {{- include "lazaret.pod" $this | nindent 6 }}
      terminationGracePeriodSeconds: {{ add $values.leaseSeconds 20 }}
      containers:
        - {{ include "lazaret.container" (list . "checker" "metrics") | nindent 10 | trim }}
          ports:
            - {name: metrics, containerPort: 8083}
          env:
            - name: LAZARET_SECRET
              valueFrom:
                secretKeyRef: {name: {{ include "lazaret.secret" . | quote }}, key: {{ $values.secret }}}
            - {name: LAZARET_CHECKING_URL, value: "http://{{ include "lazaret.name" (list . "checking") }}:8081"}
            - {name: LAZARET_JOBS, value: {{ $values.cpus | int | quote }}}
            - {name: LAZARET_METRICS_LISTEN, value: ":8083"}
            - {name: LAZARET_SCRATCH, value: /scratch}
          resources:
            requests: {{- toYaml $values.requests | nindent 14 }}
            limits:
              cpu: {{ $values.cpus | int }}
              # Every tool at its own limit, the volume, the download, and the supervisor with gVisor's
              # kernel. Otherwise one file could have the whole container killed, and go unreported.
              memory: {{ add (mul 512 $tools) $scratchMiB .Values.limits.maxMiB 384 }}Mi
          volumeMounts:
            - {name: scratch, mountPath: /scratch}
      volumes:
        - name: scratch
          emptyDir: {medium: Memory, sizeLimit: {{ $scratchMiB }}Mi}
---
{{ include "lazaret.disruptionBudget" $this }}
