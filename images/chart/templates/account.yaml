# No role is bound to it.
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "lazaret.metadata" (list . "nobody") | nindent 2 }}
automountServiceAccountToken: false
