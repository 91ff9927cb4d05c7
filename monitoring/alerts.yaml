# Prometheus alert rules for "ovnleak serve". List this file under rule_files, and scrape
# /metrics of each serve under any job name. docs/operating.md explains the alerts.
groups:
  - name: ovnleak
    rules:
      # What "ovnleak doctor" finds. The delays let serve mend what it can.
      - alert: OvnleakCritical
        expr: ovnleak_findings{severity="critical"} > 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: 'One tenant''s traffic can reach another ({{ $labels.code }}). Run "ovnleak doctor".'
      - alert: OvnleakBroken
        expr: ovnleak_findings{severity="broken"} > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: 'A leak carries no traffic, or no subnet can be leaked ({{ $labels.code }}). Run "ovnleak doctor".'
      - alert: OvnleakWarning
        expr: ovnleak_findings{severity="warning"} > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: 'A leak works only in part, or too much is advertised ({{ $labels.code }}). Run "ovnleak doctor".'

      # While any of these holds, the findings above may be out of date.
      - alert: OvnleakAuditFailing
        expr: ovnleak_audit_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The {{ $labels.database }} database cannot be audited. Read the log of serve.
      - alert: OvnleakAuditStale
        expr: ovnleak_audit_lag_seconds > 180
        labels: {severity: critical}
        annotations:
          summary: A change has waited over three minutes for an audit of the {{ $labels.database }} database. Read the log of serve.
      - alert: OvnleakNotReady
        expr: ovnleak_ready == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: This serve is not following the cloud. Its /readyz says why.
      - alert: OvnleakDown
        expr: up == 0 and on (job, instance) last_over_time(ovnleak_ready[1d])
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: This serve cannot be scraped. Check that it is running.
      - alert: OvnleakAbsent
        expr: absent(ovnleak_ready)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No serve is being scraped. Start one, or check the scrape configuration.
