{{/* What the checkers of every role share. Each takes (list $ ROLE). */}}

{{/* The roles that are on, as a JSON list. It takes $. */}}
{{- define "lazaret.roles" -}}
{{- $roles := list "inspect" -}}
{{- range list "fetch" "source" -}}
{{- if (get $.Values .).enabled }}{{ $roles = append $roles . }}{{ end -}}
{{- end -}}
{{- toJson $roles -}}
{{- end -}}

{{/* Empty if the replacer is off. It takes $. An upgrade with --reuse-values may have no such value. */}}
{{- define "lazaret.replacing" -}}
{{ if dig "enabled" true (.Values.replacer | default dict) }}true{{ end }}
{{- end -}}

{{- define "lazaret.leaseSeconds" -}}
{{ get (dict "inspect" (int (index . 0).Values.inspect.leaseSeconds) "fetch" 45 "source" 255) (index . 1) }}
{{- end -}}

{{/* The start of a checker's StatefulSet, up to the middle of its container's env. It also takes the image. */}}
{{- define "lazaret.checker" -}}
{{- $root := index . 0 -}}
{{- $values := get $root.Values (index . 1) -}}
{{ include "lazaret.disruptionBudget" . }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "lazaret.metadata" . | nindent 2 }}
spec:
  replicas: {{ $values.replicas | int }}
  # A checker has no state, so no pod waits for another. The StatefulSet only fixes the pods' names, for the replacer's Role.
  podManagementPolicy: Parallel
  # Kubernetes before 1.33 requires serviceName, but the Service need not exist.
  serviceName: {{ include "lazaret.name" . }}
  selector:
    matchLabels: {{- include "lazaret.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "lazaret.selector" . | nindent 8 }}
      annotations:
        lazaret/holds: {{ $values.secret }}
    spec:
      {{- include "lazaret.pod" . | nindent 6 }}
      terminationGracePeriodSeconds: {{ add (include "lazaret.leaseSeconds" .) 20 }}
      containers:
        - {{ include "lazaret.container" (list $root (index . 2) "metrics") | nindent 10 | trim }}
          ports:
            - {name: metrics, containerPort: 8083}
          env:
            - name: LAZARET_SECRET
              valueFrom:
                secretKeyRef: {name: {{ include "lazaret.secret" $root | quote }}, key: {{ $values.secret }}}
            - {name: LAZARET_CHECKING_URL, value: "http://{{ include "lazaret.name" (list $root "checking") }}:8081"}
            - {name: LAZARET_METRICS_LISTEN, value: ":8083"}
{{- end -}}

{{/* The start of a checker's NetworkPolicy, up to the middle of its egress rules. */}}
{{- define "lazaret.checkerPolicy" -}}
{{- $root := index . 0 -}}
{{ include "lazaret.policy" . }}
  {{- with $root.Values.networkPolicy.monitoring }}
  ingress:
    - from: {{ toJson . }}
      ports: [{port: 8083}]
  {{- end }}
  egress:
    {{- include "lazaret.dns" $root | nindent 4 }}
    - to: {{ include "lazaret.peer" (list $root "api") }}
      ports: [{port: 8081}]
{{- end -}}
