# For "promtool test rules". Each case lists every alert that fires, so any other fails it.
rule_files: [alerts.yaml]
evaluation_interval: 30s
tests:
  - name: information, a moment's damage and another job's outage are quiet
    interval: 1m
    input_series:
      - {series: 'ovnleak_ready{job="j", instance="a"}', values: 1x30}
      - {series: 'up{job="j", instance="a"}', values: 1x30}
      - {series: 'up{job="other", instance="a"}', values: 0x30}
      - {series: 'ovnleak_audit_up{database="northbound"}', values: 1x30}
      - {series: 'ovnleak_audit_lag_seconds{database="northbound"}', values: 60x30}
      - {series: 'ovnleak_findings{code="SNAT", severity="info"}', values: 5x30}
      - {series: 'ovnleak_findings{code="RowMissing", severity="broken"}', values: 0 1 0x28}
    promql_expr_test:
      - expr: count by (alertname, severity, code, database) (ALERTS{alertstate="firing"})
        eval_time: 1m30s
        exp_samples: []
      - expr: count by (alertname, severity, code, database) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples: []
  - name: findings fire by severity, and clear
    interval: 1m
    input_series:
      - {series: 'ovnleak_ready', values: 1x30}
      - {series: 'ovnleak_findings{code="NextHopTaken", severity="critical"}', values: 1x20 0x9}
      - {series: 'ovnleak_findings{code="RouterDown", severity="broken"}', values: 3x20 0x9}
      - {series: 'ovnleak_findings{code="Orphan", severity="warning"}', values: 1x20 0x9}
    promql_expr_test:
      - expr: count by (alertname, severity, code, database) (ALERTS{alertstate="firing"})
        eval_time: 30s
        exp_samples:
          - {labels: '{alertname="OvnleakCritical", severity="critical", code="NextHopTaken"}', value: 1}
      - expr: count by (alertname, severity, code, database) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="OvnleakCritical", severity="critical", code="NextHopTaken"}', value: 1}
          - {labels: '{alertname="OvnleakBroken", severity="critical", code="RouterDown"}', value: 1}
          - {labels: '{alertname="OvnleakWarning", severity="warning", code="Orphan"}', value: 1}
      - expr: count by (alertname, severity, code, database) (ALERTS{alertstate="firing"})
        eval_time: 22m
        exp_samples: []
  - name: audits fail, or fall behind
    interval: 1m
    input_series:
      - {series: 'ovnleak_ready', values: 1x10}
      - {series: 'ovnleak_audit_up{database="southbound"}', values: 0x10}
      - {series: 'ovnleak_audit_lag_seconds{database="northbound"}', values: 0+60x10}
    promql_expr_test:
      - expr: count by (alertname, severity, code, database) (ALERTS{alertstate="firing"})
        eval_time: 1m
        exp_samples:
          - {labels: '{alertname="OvnleakAuditFailing", severity="critical", database="southbound"}', value: 1}
      - expr: count by (alertname, severity, code, database) (ALERTS{alertstate="firing"})
        eval_time: 4m
        exp_samples:
          - {labels: '{alertname="OvnleakAuditFailing", severity="critical", database="southbound"}', value: 1}
          - {labels: '{alertname="OvnleakAuditStale", severity="critical", database="northbound"}', value: 1}
  - name: serve is not ready
    interval: 1m
    input_series:
      - {series: 'ovnleak_ready', values: 1 0x10}
    promql_expr_test:
      - expr: count by (alertname, severity, code, database) (ALERTS{alertstate="firing"})
        eval_time: 1m
        exp_samples: []
      - expr: count by (alertname, severity, code, database) (ALERTS{alertstate="firing"})
        eval_time: 2m
        exp_samples:
          - {labels: '{alertname="OvnleakNotReady", severity="critical"}', value: 1}
  - name: one serve of two dies
    interval: 1m
    input_series:
      - {series: 'ovnleak_ready{job="j", instance="a"}', values: 1x30}
      - {series: 'ovnleak_ready{job="j", instance="b"}', values: 1 stale}
      - {series: 'up{job="j", instance="b"}', values: 1 0x30}
    promql_expr_test:
      - expr: count by (alertname, severity, code, database) (ALERTS{alertstate="firing"})
        eval_time: 2m
        exp_samples:
          - {labels: '{alertname="OvnleakDown", severity="critical"}', value: 1}
      - expr: count by (alertname, severity, code, database) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="OvnleakDown", severity="critical"}', value: 1}
  - name: no serve was ever scraped
    interval: 1m
    input_series:
      - {series: 'up{job="j", instance="a"}', values: 0x10}
    promql_expr_test:
      - expr: count by (alertname, severity, code, database) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples:
          - {labels: '{alertname="OvnleakAbsent", severity="critical"}', value: 1}
