{{- if .Values.fetch.enabled }}
{{ include "lazaret.checker" (list . "fetch" "fetcher") }}
          resources:
            requests: {{- toYaml .Values.fetch.requests | nindent 14 }}
            limits:
              cpu: 1
              # A fetcher holds one download in memory, and writes no file.
              memory: {{ add 256 (mul 4 (include "lazaret.largestMiB" .)) }}Mi
{{- end }}
