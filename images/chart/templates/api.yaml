{{- $this := list . "api" }}
{{- $secret := include "lazaret.secret" . | quote }}
{{- $postgres := .Values.database.postgresSecret }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "lazaret.metadata" $this | nindent 2 }}
spec:
  replicas: {{ .Values.api.replicas | int }}
  # SQLite's volume serves one pod at a time.
  strategy: {{ if $postgres }}{type: RollingUpdate, rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}{{ else }}{type: Recreate}{{ end }}
  selector:
    matchLabels: {{- include "lazaret.selector" $this | nindent 6 }}
  template:
    metadata:
      labels: {{- include "lazaret.selector" $this | nindent 8 }}
      annotations:
        lazaret/accepts: {{ join "," .Values.secrets.inspect }}
    spec:
      {{- include "lazaret.pod" $this | nindent 6 }}
      terminationGracePeriodSeconds: 45
      containers:
        - {{ include "lazaret.container" (list . "api" "metrics") | nindent 10 | trim }}
          {{- if $postgres }}
          # It serves on until the Services have dropped it.
          lifecycle: {preStop: {sleep: {seconds: 5}}}
          {{- end }}
          ports:
            - {name: api, containerPort: 8080}
            - {name: checking, containerPort: 8081}
            - {name: metrics, containerPort: 8082}
          env:
            {{- $accepted := list }}
            {{- range $i, $key := .Values.secrets.inspect }}
            {{- $accepted = append $accepted (printf "$(INSPECT_SECRET_%d)" $i) }}
            - name: INSPECT_SECRET_{{ $i }}
              valueFrom: {secretKeyRef: {name: {{ $secret }}, key: {{ $key }}}}
            {{- end }}
            - {name: LAZARET_INSPECT_SECRET, value: {{ join "," $accepted | quote }}}
            - name: LAZARET_SUBMIT_TOKEN
              valueFrom: {secretKeyRef: {name: {{ $secret }}, key: submit-token}}
            - name: LAZARET_REVIEW_TOKEN
              valueFrom: {secretKeyRef: {name: {{ $secret }}, key: review-token}}
            - name: LAZARET_DATABASE
              {{- if $postgres }}
              valueFrom: {secretKeyRef: {name: {{ $postgres | quote }}, key: url}}
              {{- else }}
              value: /var/lib/lazaret/lazaret.db
              {{- end }}
            {{- if .Values.secrets.apps }}
            - {name: LAZARET_APPS, value: /etc/lazaret/apps.toml}
            {{- end }}
            - {name: LAZARET_CHECKING, value: {{ ternary "on" "off" .Values.checking | quote }}}
            - {name: LAZARET_CLAMD, value: "{{ include "lazaret.name" (list . "clamd") }}:3310"}
            - {name: LAZARET_INSPECT_REPLICAS, value: {{ .Values.inspect.replicas | int | quote }}}
            - {name: LAZARET_INSPECT_LEASE, value: "{{ .Values.inspect.leaseSeconds | int }}s"}
            {{- with .Values.limits }}
            - {name: LAZARET_MAX_BYTES, value: {{ mul .maxMiB 1048576 | quote }}}
            - {name: LAZARET_MAX_PAGES, value: {{ .maxPages | int | quote }}}
            - {name: LAZARET_MAX_CHECKING, value: {{ .maxChecking | int | quote }}}
            - {name: LAZARET_MAX_PER_PROPOSER, value: {{ .maxPerProposer | int | quote }}}
            {{- end }}
          resources:
            requests: {{- toYaml .Values.api.requests | nindent 14 }}
            limits:
              cpu: {{ .Values.api.cpus | int }}
              # Each app, and the public, can have 32 files in memory, and the garbage collector doubles that.
              memory: {{ add 768 (mul 64 .Values.limits.maxMiB (add1 .Values.api.apps)) }}Mi
          volumeMounts:
            - {name: scratch, mountPath: /tmp}
            {{- if not $postgres }}
            - {name: database, mountPath: /var/lib/lazaret}
            {{- end }}
            {{- if .Values.secrets.apps }}
            - {name: apps, mountPath: /etc/lazaret, readOnly: true}
            {{- end }}
      volumes:
        - name: scratch
          emptyDir: {medium: Memory, sizeLimit: 256Mi}
        {{- if not $postgres }}
        - name: database
          persistentVolumeClaim: {claimName: {{ include "lazaret.name" (list . "database") }}}
        {{- end }}
        {{- with .Values.secrets.apps }}
        - name: apps
          secret: {secretName: {{ . | quote }}, defaultMode: 0440}
        {{- end }}
---
{{ include "lazaret.service" (list . "api" "api" 8080) }}
---
# A Service of its own, so that an ingress for the other cannot expose it.
{{ include "lazaret.service" (list . "api" "checking" 8081) }}
---
{{- if $postgres }}
{{ include "lazaret.disruptionBudget" $this }}
{{- else }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {{- include "lazaret.metadata" (list . "database") | nindent 2 }}
  annotations:
    # It holds the approved files, so no uninstall or upgrade deletes it.
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteOnce]
  {{- with .Values.database.storageClassName }}
  storageClassName: {{ . | quote }}
  {{- end }}
  resources: {requests: {storage: {{ .Values.database.size | quote }}}}
{{- end }}
