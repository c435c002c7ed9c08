{{- if not .Values.secrets.existing }}
{{- $kept := (lookup "v1" "Secret" .Release.Namespace (include "lazaret.secret" .)).data | default dict }}
apiVersion: v1
kind: Secret
metadata: {{- include "lazaret.metadata" (list . "secrets") | nindent 2 }}
  annotations:
    # The Secret survives an uninstall, as the database does, and also when secrets.existing takes it over.
    helm.sh/resource-policy: keep
data:
  {{- /* Keys are made for disabled features too, so that switching one off and on changes no key. A callback key must be hex. */}}
  {{- $keys := .Values.secrets }}
  {{- range concat (list "submit-token" "review-token") $keys.inspect $keys.fetch $keys.source $keys.tag $keys.callback }}
  {{ . }}: {{ get $kept . | default (randAlphaNum 48 | sha256sum | b64enc) | quote }}
  {{- end }}
{{- end }}
