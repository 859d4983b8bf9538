# For `promtool test rules`: each example alert fires when it should, and not before.
rule_files: [../../../examples/prometheus/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="provision"}', values: "1x5 0x70"}
      - {series: provision_last_look_timestamp_seconds, values: "0+60x5 300x70"}
      - {series: 'provision_nodes{profile="js20", state="ready"}', values: "10x5 7x70"}
      - {series: 'provision_nodes{profile="js20", state="offline"}', values: "0x5 3x70"}
      - {series: 'provision_nodes{profile="js20", state="declared"}', values: "90x76"}
      - {series: provision_warnings, values: "0x5 1x70"}
      - {series: 'provision_hook_failures_total{hook="chat"}', values: "0x65 1x10"}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 5m, exp_samples: []}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 70m
        exp_samples:
          - {labels: '{alertname="ProvisionDown"}', value: 1}
          - {labels: '{alertname="ProvisionNotLooking"}', value: 1}
          - {labels: '{alertname="ProvisionNodesInTrouble"}', value: 1}
          - {labels: '{alertname="ProvisionManyNodesOut"}', value: 1}
          - {labels: '{alertname="ProvisionWarnings"}', value: 1}
          - {labels: '{alertname="ProvisionHookFails"}', value: 1}
    alert_rule_test:
      - alertname: ProvisionManyNodesOut
        eval_time: 70m
        exp_alerts:
          - exp_labels: {severity: critical, profile: js20}
            exp_annotations: {summary: "30% of the profile js20 is unhealthy or offline"}
