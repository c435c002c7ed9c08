{{- if not .Values.secrets.existing }}
{{- $kept := (lookup "v1" "Secret" .Release.Namespace (include "lazaret.secret" .)).data | default dict }}
apiVersion: v1
kind: Secret
metadata: {{- include "lazaret.metadata" (list . "secrets") | nindent 2 }}
  annotations:
    # It is kept as the database is, also when secrets.existing takes it over.
    helm.sh/resource-policy: keep
data:
  {{- range concat (list "submit-token" "review-token") .Values.secrets.inspect }}
  {{ . }}: {{ get $kept . | default (randAlphaNum 48 | b64enc) | quote }}
  {{- end }}
{{- end }}
