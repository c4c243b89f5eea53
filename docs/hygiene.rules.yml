# Alerting rules for the metrics of `hygiene status --prometheus`.
groups:
  - name: hygiene
    rules:
      - alert: HygieneDiskCritical
        expr: hygiene_volume_level == 2
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.mount }} on {{ $labels.instance }} is under its critical threshold, or out of inodes"
      - alert: HygieneDiskLow
        expr: hygiene_volume_level == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.mount }} on {{ $labels.instance }} is under its low threshold"
      - alert: HygieneDiskFilling
        expr: >
          predict_linear(hygiene_volume_free_bytes[2h], 6 * 3600) < hygiene_volume_critical_threshold_bytes
          and hygiene_volume_level < 2
        for: 45m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.mount }} on {{ $labels.instance }} will be critical within 6 hours"
      - alert: HygienePurgeOverdue
        expr: time() - hygiene_last_purge_timestamp_seconds > 8 * 86400
        for: 1d
        labels: {severity: warning}
        annotations:
          summary: "No purge has run on {{ $labels.instance }} for over a week"
      - alert: HygienePurgeFailed
        expr: hygiene_last_purge_failures > 0
        labels: {severity: warning}
        annotations:
          summary: "The last purge on {{ $labels.instance }} failed on some items; see `hygiene log`"
      - alert: HygieneScheduledJobFailed
        expr: hygiene_schedule_failed == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "The scheduled {{ $labels.name }} failed on {{ $labels.instance }}; see `hygiene schedule`"
      - alert: HygieneMetricsStale
        expr: time() - hygiene_last_scan_timestamp_seconds > 2 * 3600
        labels: {severity: warning}
        annotations:
          summary: "The hygiene metrics of {{ $labels.instance }} are over 2 hours old"
