# Example alert rules. Scrape /metrics as the job "longhold", with a token of an account that has `monitor`:
#
#   rule_files: [prometheus-rules.yml]
#   scrape_configs:
#     - job_name: longhold
#       authorization: {credentials_file: /etc/prometheus/longhold.token}
#       static_configs: [{targets: ["127.0.0.1:8000"]}]
#
# Every web process gives the same figures, hence the `max`.
groups:
  - name: longhold
    rules:
      # longhold cannot mail the first two itself.
      - alert: LongholdUnreachable
        expr: max(up{job="longhold"}) == 0
        for: 5m
        annotations: {summary: The web role or the catalog is down.}
      - alert: LongholdUnwatched
        expr: max(longhold_workers{role="stats"}) == 0
        for: 10m
        annotations: {summary: "No stats role is running, so nothing raises alerts or resumes ingest."}
      # Storage down, migration stalled, records owed, a recall stuck, a store about to fill, and the like.
      - alert: LongholdAlert
        expr: max by (kind, subject) (longhold_alert) == 1
        annotations: {summary: "{{ $labels.kind }} {{ $labels.subject }}"}
      - alert: LongholdCircuitBreaker
        expr: max(longhold_paused{reason="circuit_breaker"}) == 1
        annotations: {summary: Ingest stays paused until somebody releases it.}
      - alert: LongholdPauseForgotten
        expr: max by (what) (longhold_paused{reason="manual"}) == 1
        for: 12h
        annotations: {summary: "{{ $labels.what }} has been paused by hand for 12 hours."}
      - alert: LongholdStoreFullInAWeek
        expr: >
          max by (store) (predict_linear(longhold_store_used_bytes{use="copy"}[1d], 7 * 86400)
          / longhold_store_capacity_bytes) > 1
        for: 6h
        annotations: {summary: "At this rate, {{ $labels.store }} is full within a week."}
      - alert: LongholdManyFailures
        expr: max by (kind) (increase(longhold_jobs_failed_total[1h])) > 20
        annotations: {summary: "More than 20 {{ $labels.kind }} jobs have failed in an hour."}
