# Prometheus rules. Scrape /metrics of every node, with its token, and etcd's own.
groups:
  - name: tenure
    rules:
      - alert: TenureDown
        # Every node reports this metric. Narrow it by a label if one Prometheus has several stores.
        expr: absent(tenure_etcd_full)
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "No Tenure node answers, so no job, tick or delivery is running. Start one."}
      - alert: TenureJobsStartLate
        expr: histogram_quantile(0.99, sum by (le, queue) (rate(tenure_job_lateness_seconds_bucket[5m]))) > 60
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Jobs of queue {{ $labels.queue }} start over a minute late. Add workers."}
      - alert: TenureQueueStalled
        expr: >-
          max by (queue) (tenure_queue_depth{state="ready"}) > 0
          unless sum by (queue) (rate(tenure_job_attempts_total[15m])) > 0
          unless max by (queue) (tenure_queue_paused) > 0
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "Queue {{ $labels.queue }} has ready jobs, and runs none. Run tenure doctor."}
      - alert: TenureJobFailed
        # A counter appears with its first count, which increase does not see.
        expr: >-
          increase(tenure_job_attempts_total{outcome="failed"}[15m]) > 0
          or (tenure_job_attempts_total{outcome="failed"} unless tenure_job_attempts_total{outcome="failed"} offset 15m)
        labels: {severity: warning}
        annotations: {summary: "A job of kind {{ $labels.kind }} has failed for good. Run tenure jobs list --state failed."}
      - alert: TenureDeadLettersPilingUp
        expr: max by (queue) (tenure_dead_letters_cap_percent) >= 50
        labels: {severity: warning}
        annotations: {summary: "Dead letters take half the cap of queue {{ $labels.queue }}, at which new jobs are refused. Run tenure jobs dead-letters."}
      - alert: TenureRunsBlocked
        expr: max by (queue) (tenure_workflow_blocked) > 0
        for: 10m
        labels: {severity: critical}
        annotations: {summary: "Runs in queue {{ $labels.queue }} lack the code to go on, and may owe an undo. Roll back, or run tenure doctor."}
      - alert: TenureWebhookBehind
        expr: tenure_webhook_lag > 10000
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Webhook {{ $labels.webhook }} is falling behind. Run tenure webhooks get."}
      - alert: TenureWebhookFailing
        expr: tenure_webhook_failing > 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "Webhook {{ $labels.webhook }} is failing. Run tenure webhooks log."}
      - alert: TenureEventsGivenUp
        expr: >-
          increase(tenure_webhook_given_up_total[15m]) > 0
          or (tenure_webhook_given_up_total unless tenure_webhook_given_up_total offset 15m)
        labels: {severity: warning}
        annotations: {summary: "Webhook {{ $labels.webhook }} has given events up. Run tenure webhooks given-up."}
      - alert: TenureLeasesKeepBeingLost
        expr: min_over_time(sum(rate(tenure_terms_total[5m]))[30m:1m]) > 0
        for: 30m
        labels: {severity: warning}
        annotations: {summary: "Leaders have kept changing for half an hour. Look at etcd's latency and the network."}
      - alert: TenureArchiveBehind
        expr: max(tenure_archive_lag_seconds) > 300
        labels: {severity: warning}
        annotations: {summary: "The archive is over five minutes behind, so etcd is filling up. Run tenure archive status."}
      - alert: TenureArchiveFull
        expr: max(tenure_archive_full) > 0
        labels: {severity: critical}
        annotations: {summary: "Dead letters and needed events fill the archive, which keeps no other history. Run tenure doctor."}
      - alert: TenurePayloadsUnreachable
        expr: max by (what) (tenure_payloads_unreachable) > 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "A process cannot reach the {{ $labels.what }}, so it takes no work that needs that. Run tenure payloads status."}
      - alert: TenureOutboxBehind
        expr: max by (database) (tenure_outbox_lag_seconds) > 60
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "Rows have waited for over a minute in the outbox of {{ $labels.database }}. Run tenure outbox status."}
      - alert: TenureOutboxRowsSetAside
        expr: max by (database, state) (tenure_outbox_rows{state=~"held|refused"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "The outbox of {{ $labels.database }} has rows that are {{ $labels.state }}. Run tenure outbox status."}
      - alert: TenureMemberAway
        expr: max(tenure_cluster_members{state="away"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "A member of the cluster is away, so fewer more can be lost. Run tenure cluster status."}
      - alert: TenureEtcdFull
        expr: tenure_etcd_full > 0
        labels: {severity: critical}
        annotations: {summary: "etcd is at its quota, and refuses writes. Run tenure recover-space."}
      - alert: TenureEtcdFillingUp
        expr: etcd_mvcc_db_total_size_in_bytes / etcd_server_quota_backend_bytes > 0.8
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "etcd is past 80% of its quota. Run tenure doctor."}
