# The first eight follow the view webhooks.alerts, which holds the thresholds and the 10 minutes.
# A standby shows its primary's alerts and is never ready to send, so it is left out.
groups:
  - name: webhooks
    rules:
      - record: name:webhooks_alert_firing:primary
        expr: webhooks_alert_firing unless ignoring (name) webhooks_standby == 1

      - alert: WebhooksQueueAge
        expr: name:webhooks_alert_firing:primary{name="queue_age"} == 1
        labels: {severity: critical}
        annotations:
          summary: Due work has waited over 120 s. See the runbook "A backlog".

      - alert: WebhooksNoSuccess
        expr: name:webhooks_alert_firing:primary{name="no_success"} == 1
        labels: {severity: critical}
        annotations:
          summary: Requests are made and none succeeds. See the runbook "Every request fails".

      - alert: WebhooksLowSuccess
        expr: name:webhooks_alert_firing:primary{name="low_success"} == 1
        labels: {severity: warning}
        annotations:
          summary: Under 99% of deliveries succeed. See the runbook "One failing destination".

      - alert: WebhooksHighRetries
        expr: name:webhooks_alert_firing:primary{name="high_retries"} == 1
        labels: {severity: warning}
        annotations:
          summary: Over 10% of attempts need a retry. See the runbook "One failing destination".

      - alert: WebhooksDeadLettersGrowing
        expr: name:webhooks_alert_firing:primary{name="dead_letters_growing"} == 1
        labels: {severity: warning}
        annotations:
          summary: Dead letters keep coming. See webhooks.dead_letters.

      - alert: WebhooksLostEvent
        expr: name:webhooks_alert_firing:primary{name="lost_event"} == 1
        labels: {severity: critical}
        annotations:
          summary: A committed event was found unqueued. See webhooks.reconcile().

      - alert: WebhooksSourceDown
        expr: name:webhooks_alert_firing:primary{name="source_down"} == 1
        labels: {severity: critical}
        annotations:
          summary: Nothing is collected from a source. See webhooks.sources.

      # This one does not wait until it fires in the view.
      - alert: WebhooksDestinationViolation
        expr: name:webhooks_alert_firing:primary{name="destination_violation"}
        labels: {severity: critical}
        annotations:
          summary: A subscription led to a forbidden destination, which was not contacted. See webhooks.attempts.

      # This follows the rise, as an endpoint that its owner has given up stays disabled for good.
      - alert: WebhooksSubscriptionsDisabled
        expr: >-
          (webhooks_subscriptions{state="disabled"} > min_over_time(webhooks_subscriptions{state="disabled"}[1d]))
          unless ignoring (state) webhooks_standby == 1
        labels: {severity: warning}
        annotations:
          summary: Subscriptions were disabled in the last day. See the runbook "One failing destination".

      - alert: WebhooksSourceRefusals
        expr: webhooks_source_refused > 0 unless ignoring (source) webhooks_standby == 1
        labels: {severity: warning}
        annotations:
          summary: Events were refused, and are kept at the source "{{ $labels.source }}". See webhooks.sources.

      - alert: WebhooksNotReady
        expr: webhooks_ready == 0 unless ignoring (name) webhooks_standby == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The check "{{ $labels.name }}" fails. See webhooks.readiness().

      # The exporter repeats its last samples while the database does not answer.
      - alert: WebhooksMetricsStale
        expr: time() - webhooks_sampled_timestamp_seconds > 120 or absent(webhooks_sampled_timestamp_seconds)
        for: 3m
        labels: {severity: warning}
        annotations:
          summary: No fresh metrics come from the database. See the exporter's log.
