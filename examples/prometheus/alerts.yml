# Alerts for provision. Name this file in `rule_files`, and scrape the daemon as the job `provision`.
groups:
  - name: provision
    rules:
      - alert: ProvisionDown
        expr: up{job="provision"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "provision does not answer, so no node can netboot"

      - alert: ProvisionNotLooking
        expr: time() - provision_last_look_timestamp_seconds > 120
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "provision has stopped working out the nodes' states; is a disk hung?"

      - alert: ProvisionNodesInTrouble
        expr: sum by (instance, state) (provision_nodes{state=~"failed|stalled|unhealthy|offline"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} {{ $labels.state }}; see `provision status @state:{{ $labels.state }}`"

      - alert: ProvisionManyNodesOut
        expr: >-
          sum by (instance, profile) (provision_nodes{state=~"unhealthy|offline"})
          / sum by (instance, profile) (provision_nodes{state!~"declared|unmanaged"}) > 0.2
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the profile {{ $labels.profile }} is unhealthy or offline"

      - alert: ProvisionWarnings
        expr: provision_warnings > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "`provision status` has had warnings for an hour"

      - alert: ProvisionHookFails
        expr: increase(provision_hook_failures_total[15m]) > 0 or increase(provision_hook_dropped_changes_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "The hook {{ $labels.hook }} has missed changes; the daemon's log says why"
