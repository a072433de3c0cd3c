# For sql_exporter (Debian's prometheus-sql-exporter). Give it one connection for each database, as a member
# of webhooks_monitor. All samples come from one query; prometheus.yml turns its `metric` label into the name.
jobs:
  - name: webhooks
    interval: 15s
    connections:
      - postgres://prometheus@/app?host=/var/run/postgresql&sslmode=disable
    queries:
      - name: webhooks
        help: The samples of webhooks.metrics().
        labels: [metric, name, reason, state, le]
        values: [value]
        query: |
          SELECT metric, value,
                 CASE label WHEN 'name' THEN label_value ELSE '' END AS name,
                 CASE label WHEN 'reason' THEN label_value ELSE '' END AS reason,
                 CASE label WHEN 'state' THEN label_value ELSE '' END AS state,
                 CASE label WHEN 'le' THEN label_value ELSE '' END AS le
          FROM webhooks.metric_samples
