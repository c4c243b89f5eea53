rule_files: [../docs/hygiene.rules.yml]
evaluation_interval: 5m
tests:
  - interval: 5m
    input_series:
      - {series: 'hygiene_volume_level{instance="a",mount="/"}', values: 0x24 1x12 2x12}
      - {series: 'hygiene_volume_free_bytes{instance="a",mount="/"}', values: 200-4x48}
      - {series: 'hygiene_volume_critical_threshold_bytes{instance="a",mount="/"}', values: 50x48}
      - {series: 'hygiene_last_purge_failures{instance="a"}', values: 0x36 2x12}
      - {series: 'hygiene_schedule_failed{instance="a",name="purge"}', values: 0x24 1x24}
      - {series: 'hygiene_last_scan_timestamp_seconds{instance="a"}', values: 0+300x12 3600x36}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 30m, exp_samples: []}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 2h45m
        exp_samples:
          - {labels: '{alertname="HygieneDiskLow"}', value: 1}
          - {labels: '{alertname="HygieneDiskFilling"}', value: 1}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 3h30m
        exp_samples:
          - {labels: '{alertname="HygieneDiskCritical"}', value: 1}
          - {labels: '{alertname="HygienePurgeFailed"}', value: 1}
          - {labels: '{alertname="HygieneScheduledJobFailed"}', value: 1}
          - {labels: '{alertname="HygieneMetricsStale"}', value: 1}
  - interval: 5m
    input_series:
      - {series: 'hygiene_last_purge_timestamp_seconds{instance="a"}', values: 0x3000}
    alert_rule_test:
      - {alertname: HygienePurgeOverdue, eval_time: 8d, exp_alerts: []}
      - alertname: HygienePurgeOverdue
        eval_time: 10d
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations: {summary: No purge has run on a for over a week}
