# docs/deploying.md explains the choices. No value lowers a pod's confinement.

image:
  # Required. The images are REPOSITORY/checker, REPOSITORY/api and so on.
  repository: ""
  tag: latest
  # A digest for each image, in place of the tag. make images writes these, and the repository, to dist/images/values.yaml.
  digests: {}
  # The names of the Secrets for pulling the images.
  pullSecrets: []

# false pauses checking, and loses nothing.
checking: true

# true where the cluster gives each pod its user and fsGroup, as OpenShift does. Otherwise both are 65532.
assignedUser: false

secrets:
  # A Secret of your own, with the keys submit-token, review-token, and the keys listed below
  # for the features that are on. Without this Secret, the chart makes random values and keeps them across upgrades.
  existing: ""
  # The keys of the bootstrap secrets that the API accepts from each role's checkers.
  inspect: [inspect-1]
  fetch: [fetch-1]
  source: [source-1]
  # The keys of the secrets for objects' tags. The first signs, and all of them verify.
  tag: [tag-1]
  # The keys that hold the default app's callback keys, each 64 hex digits.
  callback: [callback-1]
  # A Secret whose key apps.toml lists more apps. Count them in api.apps.
  apps: ""

# The default app's policy. Other apps have theirs in secrets.apps.
policy:
  # The exceptions that a file may use: invoice-xml, content-credentials, permissions-password.
  allow: []
  # true replaces a refused file by a disarmed copy, where that is possible.
  disarm: false
  # true publishes a checked file without a person's approval.
  autoApprove: false

limits:
  # These two are for the default app, and for each app whose policy sets no limits.
  maxMiB: 8
  maxPages: 200
  # The largest max_bytes of any app in secrets.apps, or 0 for maxMiB. The checkers and the
  # spool are sized for it, and the API refuses to start if an app's max_bytes is larger.
  maxPolicyMiB: 0
  # How many of a checked file's pages get a picture.
  pictures: 20
  # How many proposals can be checking at once, in all and for one proposer.
  maxChecking: 50
  maxPerProposer: 3

database:
  # A Secret whose key "url" holds a postgres:// URL. Without one, SQLite is used, on a volume.
  postgresSecret: ""
  postgresPort: 5432
  size: 20Gi
  # Empty for the cluster's default.
  storageClassName: ""

# A bucket for the files, in place of the database. It needs a rule in networkPolicy.fromApi.
bucket:
  # https://HOST/BUCKET, or https://HOST/BUCKET/PREFIX.
  url: ""
  region: ""
  # A Secret with the keys AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY. Without one, the API uses its pod's identity.
  secret: ""

# How long each kind of data is kept, as a duration such as 720h.
retention:
  # The bytes of failed, blocked and rejected files.
  unwanted: 168h
  # Checked files that nobody has decided on, and SBOM snapshots. Empty means for ever.
  undecided: ""
  snapshots: ""

api:
  # More than one needs PostgreSQL. clamd has threads for four.
  replicas: 1
  cpus: 2
  # How many apps there are. This sets the spool's size and, with source scans, the memory limit.
  apps: 1
  # Annotations for the API's own ServiceAccount, such as eks.amazonaws.com/role-arn.
  accountAnnotations: {}
  requests: {cpu: 100m, memory: 256Mi}
  runtimeClassName: ""
  nodeSelector: {}
  tolerations: []

inspect:
  replicas: 2
  # Which key in secrets.inspect the checkers use.
  secret: inspect-1
  # The CPU limit, and how many tools run at once. The memory limit is computed from it.
  # The requests must stay below both limits.
  cpus: 2
  requests: {cpu: 250m, memory: 256Mi}
  leaseSeconds: 55
  runtimeClassName: ""
  nodeSelector: {}
  tolerations: []

# Gives a checker a new pod after an abnormal job. Only the replacer has a Kubernetes token, which can only watch and
# delete the checkers' pods. Without the replacer, a few hostile files can keep every checker down for minutes.
replacer:
  enabled: true
  nodeSelector: {}
  tolerations: []

# Fetchers, which download the PDFs that apps propose as links.
fetch:
  enabled: false
  replicas: 1
  # Which key in secrets.fetch the fetchers use.
  secret: fetch-1
  requests: {cpu: 20m, memory: 64Mi}
  runtimeClassName: ""
  nodeSelector: {}
  tolerations: []

# SBOM snapshots: see docs/sources.md.
source:
  enabled: false
  # The forge's URL, and the one organisation on it. Setting the organisation also gives the
  # default app's submit token the scope "sources".
  forge: ""
  organisation: ""
  # true for a forge that has PREFIX_ARCHIVE_FILES=false.
  unprefixedArchives: false
  # A ConfigMap of more certificate authorities, for a forge with a private CA.
  certificates: ""
  replicas: 1
  # Which key in secrets.source the workers use.
  secret: source-1
  requests: {cpu: 100m, memory: 512Mi}
  runtimeClassName: ""
  nodeSelector: {}
  tolerations: []

# Scans of what apps keep in their own stores.
objects:
  enabled: false
  # A PersistentVolumeClaim that is the default app's store. The API's user must be able to read it.
  claim: ""
  maxMiB: 25
  requestsPerMinute: 120

callbacks:
  # The default app's callback URL.
  url: ""

clamd:
  signatures:
    # The URL of a private mirror, in place of ClamAV's.
    mirror: ""
    # Or a volume that you keep fresh, such as {persistentVolumeClaim: {claimName: signatures}}.
    # In an upgrade two pods mount it, so it must be ReadOnlyMany or ReadWriteMany.
    volume: {}
  resources:
    # A reload of the signatures keeps one core busy, and scans wait for it. On crowded nodes, request
    # more CPU to shorten that wait. An upgrade needs room for two of these pods.
    requests: {cpu: 250m, memory: 2Gi}
    limits: {cpu: "2", memory: 4Gi}
  runtimeClassName: ""
  nodeSelector: {}
  tolerations: []

# Each value is a list of NetworkPolicy peers, unless it is a port or its comment says otherwise.
networkPolicy:
  # Who may reach the API's public port. Empty means anyone, with a token.
  apps: []
  # Who may reach the metrics. Empty means nobody.
  monitoring:
    - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}
  dns:
    - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: kube-system}}
      podSelector: {matchLabels: {k8s-app: kube-dns}}
  # The port of the DNS pods, and not of their Service: a policy sees a packet after address translation.
  dnsPort: 53
  # Where PostgreSQL and the private mirror are. Empty means any address, but only on that server's port.
  postgres: []
  mirror: []
  # Where the replacer finds Kubernetes' API server, as in: kubectl get endpointslice kubernetes -n default
  # Empty means any address, on these ports.
  kubernetes: []
  kubernetesPorts: [443, 6443]
  # Where the forge is. Source scans need it.
  forge: []
  # Whole egress rules, each with "to" and "ports", that let the API reach buckets and callback URLs.
  fromApi: []

monitoring:
  # Adds a PodMonitor, and alerts.yaml as a PrometheusRule, with these labels.
  prometheusOperator: false
  labels: {}
