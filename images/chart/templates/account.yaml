# No RBAC role is bound to either ServiceAccount.
{{ include "lazaret.account" (list . "nobody") }}
---
# The API has its own ServiceAccount, so that a cloud identity given to it reaches no checker.
{{ include "lazaret.account" (list . "api") }}
