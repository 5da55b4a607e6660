# Prometheus rules about inquest itself. Route them to people, and not only to inquest.
groups:
  - name: inquest
    rules:
      - alert: InquestDown
        expr: up{job=~".*inquest.*"} == 0
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "An inquest process can't be scraped" }
      - alert: InquestDatabaseDown
        expr: inquest_database_up == 0
        for: 2m
        labels: { severity: critical }
        annotations: { summary: "inquest can't reach its database, and refuses alerts" }
      - alert: InquestNoInvestigator
        expr: max(inquest_fleet_pods) == 0
        for: 5m
        labels: { severity: critical }
        annotations: { summary: "No investigator is running" }
      - alert: InquestQueueStuck
        expr: max(inquest_queue_age_seconds) > 60
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "Jobs wait although they should run or be skipped at once" }
      - alert: InquestSkipping
        expr: sum(increase(inquest_gate_outcomes_total{outcome="skipped"}[15m])) > 0
        for: 30m
        labels: { severity: warning }
        annotations: { summary: "Incidents keep being skipped; add investigators or slots" }
      - alert: InquestRunsFailing
        expr: sum(increase(inquest_reports_total{outcome="failed"}[30m])) > 0
        for: 0m
        labels: { severity: warning }
        annotations: { summary: "A run crashed three times" }
      - alert: InquestProviderErrors
        expr: sum by (provider) (increase(inquest_provider_errors_total[15m])) > 5
        for: 15m
        labels: { severity: warning }
        annotations: { summary: "Requests to {{ $labels.provider }} keep failing" }
      - alert: InquestNotificationsDropped
        expr: sum(increase(inquest_notifications_total{outcome="dropped"}[1h])) > 0
        for: 0m
        labels: { severity: warning }
        annotations: { summary: "A report could not be delivered" }
