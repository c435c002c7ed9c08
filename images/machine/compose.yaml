# lazaret on one Docker host. docs/one-machine.md says how to use it.
name: lazaret

x-restricted: &restricted
  user: "65532:65532"
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  pids_limit: 512
  cpus: 2
  # A checker and clamd exit on purpose.
  restart: unless-stopped

# With this option the host has no address on the network, so its own listeners are out of reach too.
x-isolated: &isolated
  internal: true
  driver_opts: {com.docker.network.bridge.gateway_mode_ipv4: isolated}

services:
  api:
    <<: *restricted
    image: ${LAZARET_IMAGES:?set it to the repository of the images}/api:${LAZARET_TAG_api:-${LAZARET_TAG:-latest}}
    env_file: [{path: api.env, required: false}]
    environment:
      LAZARET_SUBMIT_TOKEN: ${LAZARET_SUBMIT_TOKEN:?make one with openssl rand -hex 32}
      LAZARET_REVIEW_TOKEN: ${LAZARET_REVIEW_TOKEN:?make one with openssl rand -hex 32}
      LAZARET_INSPECT_SECRET: ${LAZARET_INSPECT_SECRET:?make one with openssl rand -hex 32}
      # Compose cannot filter by port, so each listener takes the API's address on one network only.
      LAZARET_LISTEN: ${LAZARET_NET:-172.30.81}.2:8080
      LAZARET_METRICS_LISTEN: ${LAZARET_NET:-172.30.81}.2:8082
      LAZARET_CHECKING_LISTEN: ${LAZARET_NET:-172.30.81}.18:8081
      LAZARET_CLAMD: ${LAZARET_NET:-172.30.81}.35:3310
      LAZARET_INSPECT_REPLICAS: "1"
      # The checker's scratch and memory are sized for files of 8 MiB.
      LAZARET_MAX_POLICY_BYTES: ${LAZARET_MAX_POLICY_BYTES:-8388608}
      LAZARET_SPOOL: /var/lib/lazaret
    # The host's ports are below 1024, so that no ordinary user can listen on them while the API is down, and collect tokens.
    ports: ["127.0.0.1:480:8080", "127.0.0.1:482:8082"]
    networks:
      public: {ipv4_address: "${LAZARET_NET:-172.30.81}.2"}
      checking: {ipv4_address: "${LAZARET_NET:-172.30.81}.18"}
      scanning: {ipv4_address: "${LAZARET_NET:-172.30.81}.34"}
    volumes: ["database:/var/lib/lazaret"]
    tmpfs: ["/tmp:size=256m,uid=65532,gid=65532"]
    mem_limit: 768m
    stop_grace_period: 45s

  # It has no healthcheck and no init, since any other process in the container would hold the secret.
  checker:
    <<: *restricted
    image: ${LAZARET_IMAGES:?set it to the repository of the images}/checker:${LAZARET_TAG_checker:-${LAZARET_TAG:-latest}}
    init: false
    # So it stops before the API does, and can report its last job.
    depends_on: [api]
    environment:
      LAZARET_SECRET: ${LAZARET_INSPECT_SECRET:?make one with openssl rand -hex 32}
      LAZARET_CHECKING_URL: http://${LAZARET_NET:-172.30.81}.18:8081
      LAZARET_CHECKER_ID: checker
      LAZARET_METRICS_LISTEN: 127.0.0.1:8083
      LAZARET_JOBS: "2"
      LAZARET_SCRATCH: /scratch
    networks:
      checking: {ipv4_address: "${LAZARET_NET:-172.30.81}.19"}
    tmpfs: ["/scratch:size=${LAZARET_CHECKER_SCRATCH:-48m},uid=65532,gid=65532"]
    mem_limit: ${LAZARET_CHECKER_MEMORY:-2g}
    stop_grace_period: 75s

  clamd:
    <<: *restricted
    image: ${LAZARET_IMAGES:?set it to the repository of the images}/clamd:${LAZARET_TAG_clamd:-${LAZARET_TAG:-latest}}
    env_file: [{path: clamd.env, required: false}]
    environment:
      LAZARET_LISTEN: ${LAZARET_NET:-172.30.81}.35:3310
      LAZARET_PROBE_LISTEN: 127.0.0.1:8084
    networks:
      scanning: {ipv4_address: "${LAZARET_NET:-172.30.81}.35"}
      updates: {}
    volumes: ["signatures:/var/lib/clamav"]
    tmpfs: ["/tmp:size=1536m,uid=65532,gid=65532"]
    mem_limit: 4g
    stop_grace_period: 35s

networks:
  public:
    ipam: {config: [{subnet: "${LAZARET_NET:-172.30.81}.0/28"}]}
  checking:
    <<: *isolated
    ipam: {config: [{subnet: "${LAZARET_NET:-172.30.81}.16/28"}]}
  scanning:
    <<: *isolated
    ipam: {config: [{subnet: "${LAZARET_NET:-172.30.81}.32/28"}]}
  updates: {}

volumes:
  database: {}
  signatures: {}
