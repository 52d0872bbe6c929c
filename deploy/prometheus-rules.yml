# Example alert rules for Prometheus. They expect a scrape job named "longhold" that reads /metrics.
# The job needs the token of a longhold account that has the permission `monitor`:
#
#   rule_files: [prometheus-rules.yml]
#   scrape_configs:
#     - job_name: longhold
#       authorization: {credentials_file: /etc/prometheus/longhold.token}
#       static_configs: [{targets: ["127.0.0.1:8000"]}]
#
# Every web process reports the same figures, so the rules use `max` to count each figure once.
groups:
  - name: longhold
    rules:
      # longhold cannot send mail about the first two problems itself, so keep these two rules.
      - alert: LongholdUnreachable
        expr: max(up{job="longhold"}) == 0
        for: 5m
        annotations: {summary: Prometheus cannot read longhold's metrics. Check the web server and the catalog database.}
      - alert: LongholdUnwatched
        expr: max(longhold_workers{role="stats"}) == 0
        for: 10m
        annotations: {summary: "Health checks are off, so longhold raises no alerts and does not resume deposits after an outage. Start a worker with `longhold run stats`."}
      # This rule forwards longhold's own alerts, such as a store that is down or nearly full.
      - alert: LongholdAlert
        expr: max by (kind, subject) (longhold_alert) == 1
        annotations: {summary: "longhold has raised the alert {{ $labels.kind }} {{ $labels.subject }}. Run `longhold health` for details."}
      - alert: LongholdCircuitBreaker
        expr: max(longhold_paused{reason="circuit_breaker"}) == 1
        annotations: {summary: "Deposits are paused, because too many packages failed. Fix the cause, and then run `longhold resume ingest`."}
      - alert: LongholdPauseForgotten
        expr: max by (what) (longhold_paused{reason="manual"}) == 1
        for: 12h
        annotations: {summary: "An operator paused {{ $labels.what }} more than 12 hours ago, and it is still paused."}
      - alert: LongholdStoreFullInAWeek
        expr: >
          max by (store) (predict_linear(longhold_store_used_bytes{use="copy"}[1d], 7 * 86400)
          / longhold_store_capacity_bytes) > 1
        for: 6h
        annotations: {summary: "At the current rate, the store {{ $labels.store }} will be full within a week."}
      - alert: LongholdManyFailures
        expr: max by (kind) (increase(longhold_jobs_failed_total[1h])) > 20
        annotations: {summary: "More than 20 {{ $labels.kind }} jobs have failed in an hour."}
