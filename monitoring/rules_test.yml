# promtool test rules monitoring/rules_test.yml
rule_files: [rules.yml]
evaluation_interval: 1m

tests:
  - name: alerts follow the view, on the primary alone
    interval: 1m
    input_series:
      - {series: 'webhooks_standby{host="primary"}', values: 0x20}
      - {series: 'webhooks_standby{host="standby"}', values: 1x20}
      - {series: 'webhooks_alert_firing{host="standby", name="queue_age"}', values: 1x20}
      - {series: 'webhooks_alert_firing{host="primary", name="queue_age"}', values: 0x9 1x9}
      - {series: 'webhooks_alert_firing{host="primary", name="no_success"}', values: 0x9 1x9}
      - {series: 'webhooks_alert_firing{host="primary", name="low_success"}', values: 0x9 1x9}
      - {series: 'webhooks_alert_firing{host="primary", name="high_retries"}', values: 0x9 1x9}
      - {series: 'webhooks_alert_firing{host="primary", name="dead_letters_growing"}', values: 0x9 1x9}
      - {series: 'webhooks_alert_firing{host="primary", name="lost_event"}', values: 0x9 1x9}
      - {series: 'webhooks_alert_firing{host="primary", name="destination_violation"}', values: 0x9 1x9}
    promql_expr_test:
      - expr: count by (host) (ALERTS{alertstate="firing", alertname!="WebhooksMetricsStale"})
        eval_time: 9m
        exp_samples: [{labels: '{host="primary"}', value: 1}]
    alert_rule_test:
      - alertname: WebhooksQueueAge
        eval_time: 10m
        exp_alerts:
          - exp_labels: {host: primary, name: queue_age, severity: critical}
            exp_annotations:
              summary: Due work has waited over 120 s. See the runbook "A backlog".
      - alertname: WebhooksNoSuccess
        eval_time: 10m
        exp_alerts:
          - exp_labels: {host: primary, name: no_success, severity: critical}
            exp_annotations:
              summary: Requests are made and none succeeds. See the runbook "Every request fails".
      - alertname: WebhooksLowSuccess
        eval_time: 10m
        exp_alerts:
          - exp_labels: {host: primary, name: low_success, severity: warning}
            exp_annotations:
              summary: Under 99% of deliveries succeed. See the runbook "One failing destination".
      - alertname: WebhooksHighRetries
        eval_time: 10m
        exp_alerts:
          - exp_labels: {host: primary, name: high_retries, severity: warning}
            exp_annotations:
              summary: Over 10% of attempts need a retry. See the runbook "One failing destination".
      - alertname: WebhooksDeadLettersGrowing
        eval_time: 10m
        exp_alerts:
          - exp_labels: {host: primary, name: dead_letters_growing, severity: warning}
            exp_annotations:
              summary: Dead letters keep coming. See webhooks.dead_letters.
      - alertname: WebhooksLostEvent
        eval_time: 10m
        exp_alerts:
          - exp_labels: {host: primary, name: lost_event, severity: critical}
            exp_annotations:
              summary: A committed event was found unqueued. See webhooks.reconcile().
      - alertname: WebhooksDestinationViolation
        eval_time: 1m
        exp_alerts:
          - exp_labels: {host: primary, name: destination_violation, severity: critical}
            exp_annotations:
              summary: A subscription led to a forbidden destination, which was not contacted. See webhooks.attempts.

  - name: a disabled subscription is reported until it is resumed, or for a day
    interval: 1m
    input_series:
      - {series: 'webhooks_standby{host="primary"}', values: 0x1500}
      - {series: 'webhooks_standby{host="standby"}', values: 1x1500}
      - {series: 'webhooks_subscriptions{host="primary", state="disabled"}', values: 0x4 1x9 0x4 2x1480}
      - {series: 'webhooks_subscriptions{host="primary", state="paused"}', values: 0+1x1500}
      - {series: 'webhooks_subscriptions{host="standby", state="disabled"}', values: 0x4 1x1495}
    alert_rule_test:
      - {alertname: WebhooksSubscriptionsDisabled, eval_time: 4m}
      - alertname: WebhooksSubscriptionsDisabled
        eval_time: 5m
        exp_alerts: &disabled
          - exp_labels: {host: primary, state: disabled, severity: warning}
            exp_annotations:
              summary: Subscriptions were disabled in the last day. See the runbook "One failing destination".
      - {alertname: WebhooksSubscriptionsDisabled, eval_time: 16m}
      - {alertname: WebhooksSubscriptionsDisabled, eval_time: 23h, exp_alerts: *disabled}
      - {alertname: WebhooksSubscriptionsDisabled, eval_time: 1490m}

  - name: a source that is down, and one with refused events
    interval: 1m
    input_series:
      - {series: 'webhooks_standby{host="primary"}', values: 0x5}
      - {series: 'webhooks_standby{host="standby"}', values: 1x5}
      - {series: 'webhooks_alert_firing{host="primary", name="source_down"}', values: 0 1x4}
      - {series: 'webhooks_source_refused{host="primary", source="app"}', values: 0 2x4}
      - {series: 'webhooks_source_refused{host="standby", source="app"}', values: 0 2x4}
    alert_rule_test:
      - {alertname: WebhooksSourceDown, eval_time: 0m}
      - {alertname: WebhooksSourceRefusals, eval_time: 0m}
      - alertname: WebhooksSourceDown
        eval_time: 2m
        exp_alerts:
          - exp_labels: {host: primary, name: source_down, severity: critical}
            exp_annotations:
              summary: Nothing is collected from a source. See webhooks.sources.
      - alertname: WebhooksSourceRefusals
        eval_time: 2m
        exp_alerts:
          - exp_labels: {host: primary, source: app, severity: warning}
            exp_annotations:
              summary: Events were refused, and are kept at the source "app". See webhooks.sources.

  - name: readiness must fail for five minutes
    interval: 1m
    input_series:
      - {series: 'webhooks_standby{host="primary"}', values: 0x20}
      - {series: 'webhooks_standby{host="standby"}', values: 1x20}
      - {series: 'webhooks_ready{host="primary", name="keyring"}', values: 1 0x19}
      - {series: 'webhooks_ready{host="primary", name="worker"}', values: 1x20}
      - {series: 'webhooks_ready{host="standby", name="worker"}', values: 0x20}
    alert_rule_test:
      - {alertname: WebhooksNotReady, eval_time: 5m}
      - alertname: WebhooksNotReady
        eval_time: 6m
        exp_alerts:
          - exp_labels: {host: primary, name: keyring, severity: critical}
            exp_annotations:
              summary: The check "keyring" fails. See webhooks.readiness().

  - name: repeated samples are stale
    interval: 1m
    input_series:
      - {series: 'webhooks_sampled_timestamp_seconds{host="answers"}', values: 0+60x20}
      - {series: 'webhooks_sampled_timestamp_seconds{host="silent"}', values: 0x20}
    alert_rule_test:
      - {alertname: WebhooksMetricsStale, eval_time: 5m}
      - alertname: WebhooksMetricsStale
        eval_time: 6m
        exp_alerts:
          - exp_labels: {host: silent, severity: warning}
            exp_annotations: &stale
              summary: No fresh metrics come from the database. See the exporter's log.

  - name: so are none at all
    interval: 1m
    alert_rule_test:
      - alertname: WebhooksMetricsStale
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: *stale
