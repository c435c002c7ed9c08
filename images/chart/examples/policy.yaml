# The default app takes e-invoices as they are, gets a disarmed copy of other files with
# active content, and publishes without a reviewer.
policy:
  allow: [invoice-xml]
  disarm: true
  autoApprove: true

# One more app takes files of 32 MiB. Its policy is in its apps.toml:
#   [apps.policy]
#   max_bytes = 33554432
#   kubectl create secret generic lazaret-apps --from-file apps.toml
secrets:
  apps: lazaret-apps
api:
  apps: 2
limits:
  maxPolicyMiB: 32
