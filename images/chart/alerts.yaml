# Prometheus rules. Each alert has a section of its name in docs/runbook.md. The pods of
# one installation must share the label "namespace", have the label "pod", and be scraped at least once a minute.
groups:
  - name: lazaret
    rules:
      - record: lazaret:checking_on
        expr: max by (namespace) (lazaret_checking_on) == 1
      - record: lazaret:leases:rate10m
        expr: sum by (namespace, role) (rate(lazaret_leases_total[10m]))

      - alert: LazaretApiDown
        expr: max by (namespace) (max_over_time(lazaret_checking_on[1d])) unless max by (namespace) (lazaret_checking_on)
        for: 10m
        labels: {severity: critical}
        annotations: {summary: No API replica can be scraped}

      - alert: LazaretSignaturesOld
        expr: min by (namespace) (lazaret_signature_age_seconds) > 24 * 3600 and on (namespace) lazaret:checking_on
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "clamd's signatures are over 24 hours old, and at 72 nothing is admitted"}

      - alert: LazaretScannerDown
        expr: max by (namespace) (lazaret_scanner_ready) == 0 and on (namespace) lazaret:checking_on
        for: 15m
        labels: {severity: critical}
        annotations: {summary: "clamd is not ready, so nothing is admitted"}

      # The heartbeat is missing, and not old, while the database fails. Checkers that were
      # refused while checking was off come back within a minute.
      - alert: LazaretNoHeartbeat
        expr: |
          lazaret:checking_on and on (namespace) (
            min by (namespace, role) (lazaret_heartbeat_age_seconds) > 5 * 60
            or on (namespace) (lazaret:checking_on unless on (namespace) lazaret_heartbeat_age_seconds))
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "No checker of a role has polled for 5 minutes, so its jobs are not admitted"}

      - alert: LazaretBlockedChecks
        expr: |
          sum by (namespace) (increase(lazaret_jobs_total{state="blocked"}[15m])) >= 5
          and sum by (namespace) (increase(lazaret_jobs_total{state="blocked"}[15m]))
            > 0.1 * sum by (namespace) (increase(lazaret_jobs_total[15m]))
        labels: {severity: warning}
        annotations: {summary: "In 15 minutes, 5 or more proposals were blocked, and over a tenth of all"}

      # In this and the next three, "unless" sees a count that a new pod had before it was first scraped.
      - alert: LazaretSandboxViolation
        expr: |
          sum by (namespace) (
            (lazaret_abnormal_jobs_total{code="sandbox_violation"} unless lazaret_abnormal_jobs_total offset 1h)
            or increase(lazaret_abnormal_jobs_total{code="sandbox_violation"}[1h])) > 0
        labels: {severity: critical}
        annotations: {summary: "A parser made a forbidden system call, so a file may be an exploit"}

      - alert: LazaretSecondLease
        expr: |
          sum by (namespace, role) (
            (lazaret_lease_misuse_total{kind="second_lease"} unless lazaret_lease_misuse_total offset 1h)
            or increase(lazaret_lease_misuse_total{kind="second_lease"}[1h])) > 0
        labels: {severity: warning}
        annotations: {summary: A session asked for a lease while it held one}

      - alert: LazaretBytesWithoutLease
        expr: |
          sum by (namespace, role) (
            (lazaret_lease_misuse_total{kind="bytes_without_lease"} unless lazaret_lease_misuse_total offset 1h)
            or increase(lazaret_lease_misuse_total{kind="bytes_without_lease"}[1h])) > 0
        labels: {severity: warning}
        annotations: {summary: A session asked for a file on which it had no lease}

      - alert: LazaretJobsGivenBack
        expr: |
          sum by (namespace, role) (
            (lazaret_jobs_given_back_total unless lazaret_jobs_given_back_total offset 1h)
            or increase(lazaret_jobs_given_back_total[1h])) > 0
        labels: {severity: warning}
        annotations: {summary: "A checker gave a job back, as it does when its scratch volume is full or gone"}

      # A refused checker asks again within a minute. A lost node's sessions lapse within two.
      - alert: LazaretSessionsRefused
        expr: |
          sum by (namespace, role) (increase(lazaret_sessions_total{event="refused"}[150s])) > 0
          unless sum by (namespace, role) (increase(lazaret_sessions_total{event="opened"}[150s])) > 0
        for: 4m
        labels: {severity: critical}
        annotations: {summary: "For 4 minutes, checkers have been refused at the session cap and none has got in"}

      # A checker that was killed replaces its own session when it starts again. A new pod has the
      # old one's name but another address, so its starts are counted by name.
      - alert: LazaretSessionsReplaced
        expr: |
          round(sum by (namespace) (increase(lazaret_sessions_total{event="replaced"}[30m])))
          > on (namespace) (
            sum by (namespace) (changes((max by (namespace, pod) (lazaret_checker_start_time_seconds))[35m:30s]))
            or 0 * sum by (namespace) (lazaret_checking_on))
        for: 3m
        labels: {severity: warning}
        annotations: {summary: Live sessions were replaced more often than checkers restarted}

      - alert: LazaretUnusualLeaseRate
        expr: |
          lazaret:leases:rate10m > 0.2
          and lazaret:leases:rate10m > 3 * max_over_time(lazaret:leases:rate10m[7d] offset 1h)
          and count_over_time(lazaret:leases:rate10m[1h] offset 1d)
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Over 12 leases a minute, and three times the peak of the week before"}

      - alert: LazaretObjectsWaiting
        expr: max by (namespace) (lazaret_object_backlog_age_seconds) > 15 * 60 and on (namespace) lazaret:checking_on
        for: 5m
        labels: {severity: warning}
        annotations: {summary: A stored object has waited over 15 minutes for its scan}

      # "skipped" and "gone" are left out, since they say something about the object and not about lazaret.
      - alert: LazaretObjectScansFailing
        expr: |
          (sum by (namespace) (
            increase(lazaret_objects_total{state="denied"}[30m])
            or increase(lazaret_objects_total{state="failed"}[30m])
            or increase(lazaret_objects_total{state="unavailable"}[30m])) >= 5)
          > 0.1 * sum by (namespace) (increase(lazaret_objects_total[30m]))
        labels: {severity: warning}
        annotations: {summary: "In 30 minutes, 5 or more object scans reached no verdict, and over a tenth of all"}

      # One lost callback is enough on a quiet installation. Retries do not count, since most of them succeed.
      - alert: LazaretCallbacksLost
        expr: |
          sum by (namespace) (increase(lazaret_callbacks_total{result="abandoned"}[1h]) or increase(lazaret_callbacks_total{result="refused"}[1h]))
          > 0.05 * sum by (namespace) (increase(lazaret_callbacks_total{result="delivered"}[1h]))
        labels: {severity: warning}
        annotations: {summary: "In the last hour, more than one callback was given up for every 20 that were delivered"}

      # Only SQLite reports its room. The trend needs 3 hours of history, so that one burst of uploads is not taken for it.
      - record: lazaret:upload_room_bytes
        expr: min by (namespace) (lazaret_upload_room_bytes)
      - alert: LazaretDatabaseFilling
        expr: |
          lazaret:upload_room_bytes > 0 and (
            lazaret:upload_room_bytes < 0.15 * (lazaret:upload_room_bytes + max by (namespace) (lazaret_database_size_bytes))
            or (predict_linear(lazaret:upload_room_bytes[6h], 24 * 3600) < 0 and count_over_time(lazaret:upload_room_bytes[1h] offset 3h)))
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "SQLite's volume has under 15% of its room left, or will be full within a day"}

      - alert: LazaretDatabaseFull
        expr: lazaret:upload_room_bytes == 0
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "SQLite's volume is full, so uploads are refused"}

      # "unless" sees a count that a new pod had before it was first scraped.
      - alert: LazaretPicturesOrCopiesLost
        expr: |
          sum by (namespace) (
            (lazaret_pictures_lost_total unless lazaret_pictures_lost_total offset 1h)
            or increase(lazaret_pictures_lost_total[1h])
            or (lazaret_jobs_total{code="copy_not_stored"} unless lazaret_jobs_total offset 1h)
            or increase(lazaret_jobs_total{code="copy_not_stored"}[1h])) > 0
        labels: {severity: warning}
        annotations: {summary: "A file's page pictures or its disarmed copy could not be stored"}
