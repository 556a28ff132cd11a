# Prometheus rules for a deployment. docs/how-to/alerts.md says what to do about each.
#
# Every edge gives the same gauges, so those take `max`. A counter appears with its first event,
# which `increase` does not see, so a rule for a rare event also looks for a new series.
groups:
  - name: runwire
    rules:
      - alert: RunwireNoEdge
        expr: absent(runwire_nats_reachable)
        for: 3m
        labels: {severity: critical}
        annotations: {summary: No edge gives metrics.}

      - alert: RunwireNatsAway
        expr: runwire_nats_reachable == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: An edge cannot reach NATS.}

      - alert: RunwireNoWorker
        expr: |
          max by (gen_ai_agent_name) (runwire_runs_queued + runwire_runs_running) > 0
          and max by (gen_ai_agent_name) (runwire_workers) == 0
        for: 3m
        labels: {severity: critical}
        annotations: {summary: Runs wait for an agent that has no worker.}

      - alert: RunwireWorkersFull
        expr: |
          max by (gen_ai_agent_name) (runwire_runs_queued) > 0
          and max by (gen_ai_agent_name) (runwire_workers) > 0
          and min by (gen_ai_agent_name) (runwire_slots_free) == 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: Runs wait for a free slot.}

      - alert: RunwireRunsFail
        expr: |
          sum by (gen_ai_agent_name) (increase(runwire_run_duration_seconds_count{runwire_outcome="error"}[15m])) >= 5
          > 0.1 * sum by (gen_ai_agent_name) (increase(runwire_run_duration_seconds_count[15m]))
        for: 5m
        labels: {severity: critical}
        annotations: {summary: More than a tenth of an agent's runs fail.}

      - alert: RunwireWorkersLost
        expr: sum by (gen_ai_agent_name) (increase(runwire_takeovers_total[15m])) > 3
        for: 20m
        labels: {severity: warning}
        annotations: {summary: Workers keep dying with runs in progress.}

      - alert: RunwireStoreFills
        expr: |
          max(runwire_store_used_bytes) > 0.8 * max(runwire_store_size_bytes)
          or max(predict_linear(runwire_store_used_bytes[6h], 86400)) > max(runwire_store_size_bytes)
        for: 30m
        labels: {severity: critical}
        annotations: {summary: The store is four fifths full or will be full within a day.}

      - alert: RunwireTokensSurge
        expr: |
          sum by (gen_ai_agent_name) (increase(gen_ai_client_inference_usage_input_tokens_total[1h])) > 1e7
          unless sum by (gen_ai_agent_name) (rate(gen_ai_client_inference_usage_input_tokens_total[1h]))
          < 10 * sum by (gen_ai_agent_name) (rate(gen_ai_client_inference_usage_input_tokens_total[1d] offset 1h))
        for: 10m
        labels: {severity: warning}
        annotations: {summary: An agent uses ten times its usual tokens.}

      - alert: RunwireCronRefused
        expr: |
          increase(runwire_cron_failures_total[1h]) > 0
          or (runwire_cron_failures_total unless last_over_time(runwire_cron_failures_total[1h] offset 1h))
        labels: {severity: warning}
        annotations: {summary: The run of a cron was refused.}

      - alert: RunwireWebhookGivenUp
        expr: |
          increase(runwire_webhooks_total{runwire_outcome="given_up"}[1h]) > 0
          or (runwire_webhooks_total{runwire_outcome="given_up"} unless last_over_time(runwire_webhooks_total[1h] offset 1h))
        labels: {severity: warning}
        annotations: {summary: A webhook was not delivered.}
