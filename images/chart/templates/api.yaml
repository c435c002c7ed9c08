{{- $this := list . "api" }}
{{- $secret := include "lazaret.secret" . | quote }}
{{- $roles := include "lazaret.roles" . | fromJsonArray }}
{{- $objects := .Values.objects }}
{{- /* For each environment variable, the list under "secrets" that names its keys. */}}
{{- $lists := dict }}
{{- $accepts := list }}
{{- range $roles }}
  {{- $_ := set $lists (printf "%s_SECRET" (upper .)) . }}
  {{- $accepts = concat $accepts (get $.Values.secrets .) }}
{{- end }}
{{- if $objects.enabled }}{{ $_ := set $lists "TAG_SECRET" "tag" }}{{ end }}
{{- if .Values.callbacks.url }}{{ $_ := set $lists "CALLBACK_KEY" "callback" }}{{ end }}
{{- $postgres := .Values.database.postgresSecret }}
{{- /* An upgrade with --reuse-values may have none of these. */}}
{{- $policy := .Values.policy | default dict }}
{{- $bucket := .Values.bucket | default dict }}
{{- $retention := .Values.retention | default dict }}
{{- $largest := include "lazaret.largestMiB" . }}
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
        lazaret/accepts: {{ join "," $accepts }}
    spec:
      {{- include "lazaret.pod" $this | nindent 6 }}
      terminationGracePeriodSeconds: 45
      containers:
        - {{ include "lazaret.container" (list . "api" "metrics") | nindent 10 | trim }}
          {{- if $postgres }}
          # The pod keeps serving until the Services have dropped it.
          lifecycle: {preStop: {sleep: {seconds: 5}}}
          {{- end }}
          ports:
            - {name: api, containerPort: 8080}
            - {name: checking, containerPort: 8081}
            - {name: metrics, containerPort: 8082}
          env:
            {{- range $variable, $list := $lists }}
            {{- $parts := list }}
            {{- range $i, $key := get $.Values.secrets $list }}
            {{- $parts = append $parts (printf "$(%s_%d)" $variable $i) }}
            - name: {{ $variable }}_{{ $i }}
              valueFrom: {secretKeyRef: {name: {{ $secret }}, key: {{ $key }}}}
            {{- end }}
            - {name: LAZARET_{{ $variable }}, value: {{ join "," $parts | quote }}}
            {{- end }}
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
            - {name: LAZARET_SPOOL, value: /var/spool/lazaret}
            {{- range $variable, $value := dict "BUCKET" $bucket.url "BUCKET_REGION" $bucket.region
              "RETENTION" $retention.unwanted "UNDECIDED_RETENTION" $retention.undecided "SNAPSHOT_RETENTION" $retention.snapshots }}
            {{- with $value }}
            - {name: LAZARET_{{ $variable }}, value: {{ . | replace "$" "$$" | quote }}}
            {{- end }}
            {{- end }}
            {{- if $bucket.secret }}
            {{- range list "AWS_ACCESS_KEY_ID" "AWS_SECRET_ACCESS_KEY" }}
            - name: {{ . }}
              valueFrom: {secretKeyRef: {name: {{ $bucket.secret | quote }}, key: {{ . }}}}
            {{- end }}
            {{- end }}
            {{- if .Values.secrets.apps }}
            - {name: LAZARET_APPS, value: /etc/lazaret/apps.toml}
            {{- end }}
            - {name: LAZARET_CHECKING, value: {{ ternary "on" "off" .Values.checking | quote }}}
            - {name: LAZARET_CLAMD, value: "{{ include "lazaret.name" (list . "clamd") }}:3310"}
            {{- range $roles }}
            - {name: LAZARET_{{ upper . }}_REPLICAS, value: {{ (get $.Values .).replicas | int | quote }}}
            - {name: LAZARET_{{ upper . }}_LEASE, value: "{{ include "lazaret.leaseSeconds" (list $ .) }}s"}
            {{- end }}
            {{- with .Values.limits }}
            - {name: LAZARET_MAX_BYTES, value: {{ mul .maxMiB 1048576 | quote }}}
            - {name: LAZARET_MAX_PAGES, value: {{ .maxPages | int | quote }}}
            - {name: LAZARET_MAX_POLICY_BYTES, value: {{ mul $largest 1048576 | quote }}}
            - {name: LAZARET_PICTURES, value: {{ dig "pictures" 20 . | int | quote }}}
            - {name: LAZARET_MAX_CHECKING, value: {{ .maxChecking | int | quote }}}
            - {name: LAZARET_MAX_PER_PROPOSER, value: {{ .maxPerProposer | int | quote }}}
            {{- end }}
            {{- range $variable, $value := dict "ALLOW" (join "," $policy.allow) "DISARM" $policy.disarm "AUTO_APPROVE" $policy.autoApprove }}
            {{- with $value }}
            - {name: LAZARET_{{ $variable }}, value: {{ quote . }}}
            {{- end }}
            {{- end }}
            {{- if $objects.enabled }}
            - {name: LAZARET_OBJECT_MAX_BYTES, value: {{ mul $objects.maxMiB 1048576 | quote }}}
            - {name: LAZARET_OBJECT_RATE, value: {{ $objects.requestsPerMinute | int | quote }}}
            {{- end }}
            {{- if $objects.claim }}
            - {name: LAZARET_STORE_DIR, value: /store}
            {{- end }}
            {{- with .Values.source.organisation }}
            - {name: LAZARET_FORGE_ORG, value: {{ quote . }}}
            - {name: LAZARET_SUBMIT_SCOPES, value: sources}
            {{- end }}
            {{- with .Values.callbacks.url }}
            - {name: LAZARET_CALLBACK_URL, value: {{ quote . }}}
            {{- end }}
          resources:
            requests: {{- toYaml .Values.api.requests | nindent 14 }}
            limits:
              cpu: {{ .Values.api.cpus | int }}
              # Files are streamed. Only snapshots are whole in memory, and they stay readable while source scans are off.
              memory: {{ add 768 (mul (ternary 0 256 (empty .Values.source.organisation)) .Values.api.apps) }}Mi
          volumeMounts:
            - {name: scratch, mountPath: /tmp}
            {{- if not $postgres }}
            - {name: database, mountPath: /var/lib/lazaret}
            {{- end }}
            {{- if .Values.secrets.apps }}
            - {name: apps, mountPath: /etc/lazaret, readOnly: true}
            {{- end }}
            - {name: spool, mountPath: /var/spool/lazaret}
            {{- if $objects.claim }}
            - {name: store, mountPath: /store, readOnly: true}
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
        - name: spool
          # Each app can spool 256 uploads and two objects. The other 32 files are for links, copies, pictures and postponed scans.
          {{- $eachApp := add (mul 256 $largest) (mul (ternary 2 0 $objects.enabled) $objects.maxMiB) }}
          emptyDir: {sizeLimit: {{ add (mul $eachApp .Values.api.apps) (mul 32 $largest) }}Mi}
        {{- with $objects.claim }}
        - name: store
          # Read-only here too, or the kubelet would give the app's files to this pod's group.
          persistentVolumeClaim: {claimName: {{ quote . }}, readOnly: true}
        {{- end }}
---
{{ include "lazaret.service" (list . "api" "api" 8080) }}
---
# The private port has its own Service, so that an ingress for the public Service cannot expose it.
{{ include "lazaret.service" (list . "api" "checking" 8081) }}
---
{{- if $postgres }}
{{ include "lazaret.disruptionBudget" $this }}
{{- else }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {{- include "lazaret.metadata" (list . "database") | nindent 2 }}
  annotations:
    # This volume holds the approved files, so no uninstall or upgrade deletes it.
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteOnce]
  {{- with .Values.database.storageClassName }}
  storageClassName: {{ . | quote }}
  {{- end }}
  resources: {requests: {storage: {{ .Values.database.size | quote }}}}
{{- end }}
