# tenure apply -f examples/tenure.yaml
#
# The webhook calls a receiver on this machine, so start the node with
# --allow-net 127.0.0.0/8.

queues:
  - name: reports
    concurrency: 5
    rate: 10
    keep_failed: 30d

topics:
  - name: reports
    retention: 7d

webhooks:
  - name: crm
    topic: reports
    url: http://127.0.0.1:9000/hooks
    types: [report.*]
    headers:
      X-Team: sales
    max_backlog: 100000
    alert_topic: alerts

schedules:
  - name: nightly
    queue: reports
    cron: "30 2 * * *"
    tz: Europe/Berlin
    jitter: 1m
    kind: publish
    args:
      topic: reports
      type: report.due
      data: {title: Umsätze, days: 1}
  - name: pulse
    cron: "@every 1m"
    kind: publish
    args: {topic: reports, type: report.pulse}
