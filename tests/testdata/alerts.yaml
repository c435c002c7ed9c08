# Cases for promtool test rules. A sample is a minute. Each case lists all the alerts that
# have fired by a time, so it also shows that no other has.
rule_files: [../../images/chart/alerts.yaml]
evaluation_interval: 1m

tests:
  - name: Renewals, an upgrade, an abnormal job and a killed checker
    interval: 1m
    input_series:
      - {series: 'lazaret_checking_on{pod="old"}', values: 1x30 stale}
      - {series: 'lazaret_checking_on{pod="new"}', values: _x32 1x87}
      - {series: 'lazaret_scanner_ready{pod="new"}', values: _x32 0 0 1x85}
      - {series: 'lazaret_signature_age_seconds{pod="new"}', values: _x32 Inf Inf 36000+60x85}
      - {series: 'lazaret_heartbeat_age_seconds{pod="old", role="inspect"}', values: 20x30 stale}
      - {series: 'lazaret_heartbeat_age_seconds{pod="new", role="inspect"}', values: _x32 100 20x86}
      - {series: 'lazaret_sessions_total{pod="new", role="inspect", event="opened"}', values: _x32 1 1 2x30 3x54}
      - {series: 'lazaret_sessions_total{pod="new", role="inspect", event="refused"}', values: _x32 1 3 3x85}
      - {series: 'lazaret_sessions_total{pod="new", role="inspect", event="replaced"}', values: _x32 0x47 1x39}
      - {series: 'lazaret_checker_start_time_seconds{pod="a"}', values: _x32 1900x32 3900x54}
      - {series: 'lazaret_checker_start_time_seconds{pod="b"}', values: _x32 1900x47 stale 4800x38}
      - {series: 'lazaret_abnormal_jobs_total{pod="new", code="crashed"}', values: _x32 0x32 1x54}
      - {series: 'lazaret_abnormal_jobs_total{pod="new", code="sandbox_violation"}', values: _x32 0x87}
      - {series: 'lazaret_lease_misuse_total{pod="new", role="inspect", kind="second_lease"}', values: _x32 0x87}
      - {series: 'lazaret_lease_misuse_total{pod="new", role="inspect", kind="bytes_without_lease"}', values: _x32 0x87}
      - {series: 'lazaret_leases_total{pod="new", role="inspect"}', values: _x32 0+100x87}
      - {series: 'lazaret_jobs_total{pod="new", state="checked"}', values: _x32 0+100x87}
      - {series: 'lazaret_jobs_total{pod="new", state="blocked"}', values: _x32 0+1x87}
    promql_expr_test:
      - expr: &fired group by (alertname) (count_over_time(ALERTS{alertstate="firing"}[3d]))
        eval_time: 119m
        exp_samples: []

  # At minute 10 the node of both checkers and of clamd is lost. Its pods are replaced two
  # minutes later, or at once if it is deleted; then one is refused until a session lapses.
  - name: A node is lost
    interval: 1m
    input_series:
      - {series: lazaret_checking_on, values: 1x60}
      - {series: lazaret_scanner_ready, values: 1x10 0x6 1x42}
      - {series: lazaret_signature_age_seconds, values: 36000+60x60}
      - {series: 'lazaret_heartbeat_age_seconds{role="inspect"}', values: 20x9 20+60x3 20x46}
      - {series: 'lazaret_sessions_total{role="inspect", event="opened"}', values: 2x9 3x2 4x47}
      - {series: 'lazaret_sessions_total{role="inspect", event="refused"}', values: 0x9 2 3 4 4x47}
      - {series: 'lazaret_sessions_total{role="inspect", event="replaced"}', values: 0x60}
      - {series: 'lazaret_checker_start_time_seconds{pod="lost"}', values: 1x9 stale}
      - {series: 'lazaret_checker_start_time_seconds{pod="replacement"}', values: _x11 700x49}
      - {series: 'lazaret_jobs_total{state="checked"}', values: 0+2x60}
      - {series: 'lazaret_jobs_total{state="blocked"}', values: 0x10 2x49}
    promql_expr_test: [{expr: *fired, eval_time: 60m, exp_samples: []}]

  - name: Checking is switched off for a day and a half, and on again
    interval: 1m
    input_series:
      - {series: lazaret_checking_on, values: 1x9 0x2149 1x19}
      - {series: lazaret_scanner_ready, values: 1x9 0x2150 1x18}
      - {series: lazaret_signature_age_seconds, values: 3600+60x2160 3600x18}
      - {series: 'lazaret_heartbeat_age_seconds{role="inspect"}', values: 20x9 20+60x2150 20x18}
    promql_expr_test: [{expr: *fired, eval_time: 2179m, exp_samples: []}]

  - name: The API is gone
    interval: 1m
    input_series:
      - &heartbeat {series: 'lazaret_heartbeat_age_seconds{role="inspect"}', values: 20x120}
      - {series: lazaret_checking_on, values: 1x9 stale}
    promql_expr_test:
      - {expr: *fired, eval_time: 19m, exp_samples: []}
      - {expr: *fired, eval_time: 20m, exp_samples: [{labels: '{alertname="LazaretApiDown"}', value: 1}]}

  - name: Signatures age
    interval: 1m
    input_series:
      - &checking {series: lazaret_checking_on, values: 1x120}
      - *heartbeat
      - {series: lazaret_signature_age_seconds, values: 85800+60x120}
    promql_expr_test:
      - {expr: *fired, eval_time: 25m, exp_samples: []}
      - {expr: *fired, eval_time: 26m, exp_samples: [{labels: '{alertname="LazaretSignaturesOld"}', value: 1}]}

  - name: clamd stays down
    interval: 1m
    input_series: [*checking, *heartbeat, {series: lazaret_scanner_ready, values: 1x9 0x30}]
    promql_expr_test:
      - {expr: *fired, eval_time: 25m, exp_samples: [{labels: '{alertname="LazaretScannerDown"}', value: 1}]}

  - name: No checker polls
    interval: 1m
    input_series: [*checking, {series: 'lazaret_heartbeat_age_seconds{role="inspect"}', values: 0+60x30}]
    promql_expr_test:
      - {expr: *fired, eval_time: 5m, exp_samples: []}
      - {expr: *fired, eval_time: 8m, exp_samples: [{labels: '{alertname="LazaretNoHeartbeat"}', value: 1}]}

  - name: The database fails, so the heartbeat is unknown
    interval: 1m
    input_series: [*checking, {series: 'lazaret_heartbeat_age_seconds{role="inspect"}', values: 20x9 stale}]
    promql_expr_test:
      - {expr: *fired, eval_time: 12m, exp_samples: [{labels: '{alertname="LazaretNoHeartbeat"}', value: 1}]}

  - name: Checks are blocked
    interval: 1m
    input_series:
      - {series: 'lazaret_jobs_total{state="checked"}', values: 0+2x40}
      - {series: 'lazaret_jobs_total{state="blocked"}', values: 0x20 2+2x19}
    promql_expr_test:
      - {expr: *fired, eval_time: 21m, exp_samples: []}
      - {expr: *fired, eval_time: 24m, exp_samples: [{labels: '{alertname="LazaretBlockedChecks"}', value: 1}]}

  - name: One violation
    interval: 1m
    input_series: [{series: 'lazaret_abnormal_jobs_total{code="sandbox_violation"}', values: 0x89 1x99}]
    promql_expr_test:
      - {expr: *fired, eval_time: 89m, exp_samples: []}
      - {expr: *fired, eval_time: 90m, exp_samples: [{labels: '{alertname="LazaretSandboxViolation"}', value: 1}]}
      - {expr: ALERTS, eval_time: 160m, exp_samples: []}

  - name: One violation, before a new pod is first scraped
    interval: 1m
    input_series: [{series: 'lazaret_abnormal_jobs_total{code="sandbox_violation"}', values: _x90 1x9}]
    promql_expr_test:
      - {expr: *fired, eval_time: 90m, exp_samples: [{labels: '{alertname="LazaretSandboxViolation"}', value: 1}]}

  - name: A second lease
    interval: 1m
    input_series: [{series: 'lazaret_lease_misuse_total{role="inspect", kind="second_lease"}', values: 0x89 1x9}]
    promql_expr_test:
      - {expr: *fired, eval_time: 90m, exp_samples: [{labels: '{alertname="LazaretSecondLease"}', value: 1}]}

  - name: A job is given back
    interval: 1m
    input_series: [{series: 'lazaret_jobs_given_back_total{role="inspect"}', values: 0x89 1x9}]
    promql_expr_test:
      - {expr: *fired, eval_time: 90m, exp_samples: [{labels: '{alertname="LazaretJobsGivenBack"}', value: 1}]}

  - name: Bytes without a lease
    interval: 1m
    input_series: [{series: 'lazaret_lease_misuse_total{role="inspect", kind="bytes_without_lease"}', values: 0x89 1x9}]
    promql_expr_test:
      - {expr: *fired, eval_time: 90m, exp_samples: [{labels: '{alertname="LazaretBytesWithoutLease"}', value: 1}]}

  - name: Somebody holds the slots
    interval: 1m
    input_series:
      - {series: 'lazaret_sessions_total{role="inspect", event="opened"}', values: 3x30}
      - {series: 'lazaret_sessions_total{role="inspect", event="refused"}', values: 0x9 1+1x20}
    promql_expr_test:
      - {expr: *fired, eval_time: 13m, exp_samples: []}
      - {expr: *fired, eval_time: 14m, exp_samples: [{labels: '{alertname="LazaretSessionsRefused"}', value: 1}]}

  - name: Somebody takes a checker's name, twice as often as it restarts
    interval: 1m
    input_series:
      - *checking
      - *heartbeat
      - {series: 'lazaret_sessions_total{role="inspect", event="replaced"}', values: 0x39 1x9 2x19}
      - {series: 'lazaret_checker_start_time_seconds{pod="a"}', values: 1x39 2400x29}
    promql_expr_test:
      - {expr: *fired, eval_time: 49m, exp_samples: []}
      - {expr: *fired, eval_time: 53m, exp_samples: [{labels: '{alertname="LazaretSessionsReplaced"}', value: 1}]}

  - name: Sessions are replaced, and no checker is scraped
    interval: 1m
    input_series: [*checking, *heartbeat, {series: 'lazaret_sessions_total{role="inspect", event="replaced"}', values: 0x39 1x9}]
    promql_expr_test:
      - {expr: *fired, eval_time: 43m, exp_samples: [{labels: '{alertname="LazaretSessionsReplaced"}', value: 1}]}

  - name: A day's usual peak, the same the next day, and then five times that
    interval: 1m
    input_series:
      - series: 'lazaret_leases_total{role="inspect"}'
        values: 0+1x100 100+30x100 3100+1x1340 4440+30x100 7440+150x40
    promql_expr_test:
      - {expr: *fired, eval_time: 1640m, exp_samples: []}
      - {expr: *fired, eval_time: 1670m, exp_samples: [{labels: '{alertname="LazaretUnusualLeaseRate"}', value: 1}]}

  - name: A busy day with a few faults, and a database that retention keeps level
    interval: 1m
    input_series:
      - {series: lazaret_checking_on, values: 1x300}
      - {series: 'lazaret_heartbeat_age_seconds{role="inspect"}', values: 20x300}
      - {series: lazaret_object_backlog_age_seconds, values: 0x100 60+60x16 0x182}
      - {series: 'lazaret_objects_total{state="clean"}', values: 0+20x300}
      - {series: 'lazaret_objects_total{state="skipped"}', values: 0+10x300}
      - {series: 'lazaret_objects_total{state="denied"}', values: 0+1x300}
      - {series: 'lazaret_callbacks_total{result="delivered"}', values: 0+30x300}
      - {series: 'lazaret_callbacks_total{result="retried"}', values: 0+10x300}
      - {series: 'lazaret_callbacks_total{result="refused"}', values: 0+1x300}
      - {series: lazaret_upload_room_bytes, values: 15000-50x20 14000x279}
      - {series: lazaret_database_size_bytes, values: 5000+50x20 6000x279}
      - {series: lazaret_pictures_lost_total, values: 0x300}
    promql_expr_test: [{expr: *fired, eval_time: 300m, exp_samples: []}]

  - name: An app's store stops answering
    interval: 1m
    input_series: [*checking, *heartbeat, {series: lazaret_object_backlog_age_seconds, values: 0+60x30}]
    promql_expr_test:
      - {expr: *fired, eval_time: 20m, exp_samples: []}
      - {expr: *fired, eval_time: 21m, exp_samples: [{labels: '{alertname="LazaretObjectsWaiting"}', value: 1}]}

  - name: A bucket's policy locks lazaret out
    interval: 1m
    input_series:
      - {series: 'lazaret_objects_total{state="clean"}', values: 0+1x39 39x20}
      - {series: 'lazaret_objects_total{state="denied"}', values: 0x39 1+1x20}
      - {series: 'lazaret_objects_total{state="failed"}', values: 0x39 1x20}
    promql_expr_test:
      - {expr: *fired, eval_time: 42m, exp_samples: []}
      - {expr: *fired, eval_time: 43m, exp_samples: [{labels: '{alertname="LazaretObjectScansFailing"}', value: 1}]}

  - name: A quiet app's receiver is down
    interval: 1m
    input_series:
      - {series: 'lazaret_callbacks_total{result="delivered"}', values: 0x9 2x20}
      - {series: 'lazaret_callbacks_total{result="refused"}', values: 0x30}
      - {series: 'lazaret_callbacks_total{result="abandoned"}', values: 0x19 1x10}
    promql_expr_test:
      - {expr: *fired, eval_time: 19m, exp_samples: []}
      - {expr: *fired, eval_time: 20m, exp_samples: [{labels: '{alertname="LazaretCallbacksLost"}', value: 1}]}

  - name: The database has little room left
    interval: 1m
    input_series:
      - {series: lazaret_upload_room_bytes, values: 160x9 140x30}
      - {series: lazaret_database_size_bytes, values: 840x9 860x30}
    promql_expr_test:
      - {expr: *fired, eval_time: 24m, exp_samples: []}
      - {expr: *fired, eval_time: 25m, exp_samples: [{labels: '{alertname="LazaretDatabaseFilling"}', value: 1}]}

  - name: The database has much room left, and fills fast, across an upgrade
    interval: 1m
    input_series:
      - {series: 'lazaret_upload_room_bytes{pod="old"}', values: 10000-10x99 stale}
      - {series: 'lazaret_upload_room_bytes{pod="new"}', values: _x101 8990-10x100}
      - {series: lazaret_database_size_bytes, values: 0+10x200}
    promql_expr_test:
      - {expr: *fired, eval_time: 194m, exp_samples: []}
      - {expr: *fired, eval_time: 195m, exp_samples: [{labels: '{alertname="LazaretDatabaseFilling"}', value: 1}]}

  - name: Something else fills the volume
    interval: 1m
    input_series:
      - {series: lazaret_upload_room_bytes, values: 900x9 0x30}
      - {series: lazaret_database_size_bytes, values: 100x40}
    promql_expr_test:
      - {expr: *fired, eval_time: 14m, exp_samples: []}
      - {expr: *fired, eval_time: 15m, exp_samples: &full [{labels: '{alertname="LazaretDatabaseFull"}', value: 1}]}
      - {expr: *fired, eval_time: 40m, exp_samples: *full}

  - name: A file's pictures are lost
    interval: 1m
    input_series: [{series: lazaret_pictures_lost_total, values: 0x69 1x10}]
    promql_expr_test:
      - {expr: *fired, eval_time: 69m, exp_samples: []}
      - {expr: *fired, eval_time: 70m, exp_samples: &lost [{labels: '{alertname="LazaretPicturesOrCopiesLost"}', value: 1}]}

  - name: A new pod loses a copy before it is first scraped
    interval: 1m
    input_series: [{series: 'lazaret_jobs_total{state="blocked", code="copy_not_stored"}', values: _x10 1x10}]
    promql_expr_test: [{expr: *fired, eval_time: 10m, exp_samples: *lost}]
