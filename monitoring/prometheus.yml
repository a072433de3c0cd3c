rule_files:
  - rules.yml

scrape_configs:
  - job_name: webhooks
    scrape_interval: 15s
    static_configs:
      - targets: [localhost:9237]
    metric_relabel_configs:
      - source_labels: [__name__, metric]
        regex: sql_webhooks;(webhooks_.+)
        target_label: __name__
      # The exporter gives no host for a connection by socket, so its own address stands in.
      - source_labels: [host, instance]
        regex: ;(.+)
        target_label: host
      - action: labeldrop
        regex: metric|col|driver|sql_job|user
