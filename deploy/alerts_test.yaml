# promtool test rules alerts_test.yaml
rule_files: [alerts.yaml]
tests:
  - name: a queue that stands still, beside one that works
    interval: 1m
    input_series:
      - {series: 'tenure_queue_depth{queue="stuck",state="ready"}', values: 5x30}
      - {series: 'tenure_queue_depth{queue="paused",state="ready"}', values: 5x30}
      - {series: 'tenure_queue_paused{queue="paused"}', values: 1x30}
      - {series: 'tenure_queue_paused{queue="stuck"}', values: 0x30}
      - {series: 'tenure_queue_depth{queue="busy",state="ready"}', values: 5x30}
      - {series: 'tenure_job_attempts_total{queue="busy",kind="k",outcome="succeeded"}', values: 0+10x30}
    alert_rule_test:
      - eval_time: 20m
        alertname: TenureQueueStalled
        exp_alerts:
          - exp_labels: {severity: critical, queue: stuck}
            exp_annotations: {summary: "Queue stuck has ready jobs, and runs none. Run tenure doctor."}
  - name: the very first failure
    interval: 1m
    input_series:
      - {series: 'tenure_job_attempts_total{queue="q",kind="k",outcome="failed"}', values: _x20 1x40}
    alert_rule_test:
      - eval_time: 25m
        alertname: TenureJobFailed
        exp_alerts:
          - exp_labels: {severity: warning, queue: q, kind: k, outcome: failed}
            exp_annotations: {summary: "A job of kind k has failed for good. Run tenure jobs list --state failed."}
      - {eval_time: 50m, alertname: TenureJobFailed, exp_alerts: []}
  - name: runs that a deploy has blocked
    interval: 1m
    input_series:
      - {series: 'tenure_workflow_blocked{queue="orders"}', values: 2x20 0x20}
    alert_rule_test:
      - eval_time: 15m
        alertname: TenureRunsBlocked
        exp_alerts:
          - exp_labels: {severity: critical, queue: orders}
            exp_annotations: {summary: "Runs in queue orders lack the code to go on, and may owe an undo. Roll back, or run tenure doctor."}
      - {eval_time: 30m, alertname: TenureRunsBlocked, exp_alerts: []}
  - name: the last node stops
    interval: 1m
    input_series:
      - {series: 'tenure_etcd_full{instance="a"}', values: 0x10 stale}
    alert_rule_test:
      - {eval_time: 10m, alertname: TenureDown, exp_alerts: []}
      - eval_time: 14m
        alertname: TenureDown
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "No Tenure node answers, so no job, tick or delivery is running. Start one."}
  - name: dead letters near their cap
    interval: 1m
    input_series:
      - {series: 'tenure_dead_letters_cap_percent{queue="mail"}', values: 40+1x20}
    alert_rule_test:
      - {eval_time: 5m, alertname: TenureDeadLettersPilingUp, exp_alerts: []}
      - eval_time: 12m
        alertname: TenureDeadLettersPilingUp
        exp_alerts:
          - exp_labels: {severity: warning, queue: mail}
            exp_annotations: {summary: "Dead letters take half the cap of queue mail, at which new jobs are refused. Run tenure jobs dead-letters."}
  - name: the archive falls behind
    interval: 1m
    input_series:
      - {series: 'tenure_archive_lag_seconds{instance="a"}', values: 10x5 70+60x10}
    alert_rule_test:
      - {eval_time: 8m, alertname: TenureArchiveBehind, exp_alerts: []}
      - eval_time: 12m
        alertname: TenureArchiveBehind
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "The archive is over five minutes behind, so etcd is filling up. Run tenure archive status."}

  - name: the outbox falls behind, and has a refused row
    interval: 1m
    input_series:
      - {series: 'tenure_outbox_lag_seconds{instance="a",database="shop"}', values: 0x5 60+60x10}
      - {series: 'tenure_outbox_rows{instance="a",database="shop",state="waiting"}', values: 9x15}
      - {series: 'tenure_outbox_rows{instance="a",database="shop",state="refused"}', values: 1x15}
    alert_rule_test:
      - {eval_time: 8m, alertname: TenureOutboxBehind, exp_alerts: []}
      - eval_time: 12m
        alertname: TenureOutboxBehind
        exp_alerts:
          - exp_labels: {severity: critical, database: shop}
            exp_annotations: {summary: "Rows have waited for over a minute in the outbox of shop. Run tenure outbox status."}
      - eval_time: 12m
        alertname: TenureOutboxRowsSetAside
        exp_alerts:
          - exp_labels: {severity: warning, database: shop, state: refused}
            exp_annotations: {summary: "The outbox of shop has rows that are refused. Run tenure outbox status."}

  - name: blobs cannot be reached
    interval: 1m
    input_series:
      - {series: 'tenure_payloads_unreachable{instance="a",what="blobs"}', values: 0x2 1x10}
      - {series: 'tenure_payloads_unreachable{instance="a",what="key"}', values: 0x13}
    alert_rule_test:
      - {eval_time: 5m, alertname: TenurePayloadsUnreachable, exp_alerts: []}
      - eval_time: 10m
        alertname: TenurePayloadsUnreachable
        exp_alerts:
          - exp_labels: {severity: warning, what: blobs}
            exp_annotations: {summary: "A process cannot reach the blobs, so it takes no work that needs that. Run tenure payloads status."}
