{{- if .Values.monitoring.prometheusOperator }}
{{- $metadata := include "lazaret.metadata" (list . "monitoring") | fromYaml }}
{{- $_ := set $metadata "labels" (merge (deepCopy .Values.monitoring.labels) $metadata.labels) }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {{- toYaml $metadata | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "lazaret.selector" (list . "") | nindent 6 }}
  podMetricsEndpoints:
    - {port: metrics, interval: 30s}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- toYaml $metadata | nindent 2 }}
spec: {{- .Files.Get "alerts.yaml" | fromYaml | toYaml | nindent 2 }}
{{- end }}
