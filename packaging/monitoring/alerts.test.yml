# For `promtool test rules`. Each host is named after its trouble.
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="binauth",instance="well"}', values: 1x120}
      - {series: 'up{job="binauth",instance="down"}', values: 0x120}
      - {series: 'binauth_hooks_live{job="binauth",instance="well"}', values: 1x120}
      - {series: 'binauth_enforcing{job="binauth",instance="well"}', values: 1x120}
      - {series: 'binauth_hooks_live{job="binauth",instance="inert"}', values: 0x120}
      - {series: 'binauth_enforcing{job="binauth",instance="inert"}', values: 0x120}
      - {series: 'binauth_hooks_live{job="binauth",instance="auditing"}', values: 1x120}
      - {series: 'binauth_enforcing{job="binauth",instance="auditing"}', values: 0x120}
      - {series: 'binauth_fallback{job="binauth",instance="well"}', values: 0x120}
      - {series: 'binauth_fallback{job="binauth",instance="damaged"}', values: 1x120}
      - {series: 'binauth_warnings{job="binauth",instance="well"}', values: 0x120}
      - {series: 'binauth_warnings{job="binauth",instance="damaged"}', values: 1x120}
      - {series: 'binauth_hook_group_ok{job="binauth",instance="well",group="kernel"}', values: 1x120}
      - {series: 'binauth_hook_group_ok{job="binauth",instance="future",group="kernel"}', values: 0x120}
      - {series: 'binauth_decisions_total{job="binauth",instance="well",verdict="allowed",reason="enrolled"}', values: 0+9x120}
      - {series: 'binauth_decisions_total{job="binauth",instance="well",verdict="denied",reason="modified"}', values: 4x120}
      - {series: 'binauth_decisions_total{job="binauth",instance="attacked",verdict="denied",reason="modified"}', values: 0+1x120}
      - {series: 'binauth_cache_hits_total{job="binauth",instance="well"}', values: 0+60000x120}
      - {series: 'binauth_cache_misses_total{job="binauth",instance="well"}', values: 0+120x120}
      - {series: 'binauth_cache_hits_total{job="binauth",instance="idle"}', values: 0+1x120}
      - {series: 'binauth_cache_misses_total{job="binauth",instance="idle"}', values: 0+1x120}
      - {series: 'binauth_cache_hits_total{job="binauth",instance="cold"}', values: 0+600x120}
      - {series: 'binauth_cache_misses_total{job="binauth",instance="cold"}', values: 0+600x120}
      - {series: 'binauth_bundle_serial{job="binauth",instance="well"}', values: 8x120}
      - {series: 'binauth_bundle_serial{job="binauth",instance="stale"}', values: 7x120}
      - {series: 'binauth_bundle_serial{job="binauth",instance="waiting"}', values: 7x120}
      - {series: 'binauth_bundle_serial{job="binauth",instance="other",fleet="db"}', values: 3x120}
      - {series: 'binauth_bundle_poll_state{job="binauth",instance="waiting",state="waiting"}', values: 1x120}
      - {series: 'binauth_bundle_poll_state{job="binauth",instance="stale",state="waiting"}', values: 0x120}
      - {series: 'binauth_bundle_poll_state{job="binauth",instance="stale",state="refused"}', values: 1x120}
      - {series: 'binauth_bundle_poll_state{job="binauth",instance="well",state="refused"}', values: 0x120}
      - {series: 'binauth_bundle_missing_records{job="binauth",instance="well"}', values: 0x120}
      - {series: 'binauth_bundle_mode_differs{job="binauth",instance="well"}', values: 0x120}
      - {series: 'binauth_bundle_missing_records{job="binauth",instance="edited"}', values: 2x120}
      - {series: 'binauth_bundle_mode_differs{job="binauth",instance="edited"}', values: 0x120}
      - {series: 'binauth_bundle_missing_records{job="binauth",instance="auditing"}', values: 0x120}
      - {series: 'binauth_bundle_mode_differs{job="binauth",instance="auditing"}', values: 1x120}
      - {series: 'binauth_bundle_expiry_timestamp_seconds{job="binauth",instance="well"}', values: 999999x120}
      - {series: 'binauth_bundle_expiry_timestamp_seconds{job="binauth",instance="stale"}', values: 86400x120}
      - {series: 'binauth_events_dropped_total{job="binauth",instance="well"}', values: 3x120}
      - {series: 'binauth_events_dropped_total{job="binauth",instance="attacked"}', values: 0+5x120}
      - {series: 'binauth_measurements_complete{job="binauth",instance="well"}', values: 1x120}
      - {series: 'binauth_measurements_complete{job="binauth",instance="attacked"}', values: 0x120}
      - {series: 'binauth_bundle_signers_expiry_timestamp_seconds{job="binauth",instance="well"}', values: 9999999x120}
      - {series: 'binauth_bundle_signers_expiry_timestamp_seconds{job="binauth",instance="stale"}', values: 999999x120}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 90m
        exp_samples:
          - {labels: '{alertname="BinauthDown",instance="down"}', value: 1}
          - {labels: '{alertname="BinauthHooksNotRunning",instance="inert"}', value: 1}
          - {labels: '{alertname="BinauthFallback",instance="damaged"}', value: 1}
          - {labels: '{alertname="BinauthWarnings",instance="damaged"}', value: 1}
          - {labels: '{alertname="BinauthHookGroupFailed",instance="future"}', value: 1}
          - {labels: '{alertname="BinauthNotEnforcing",instance="auditing"}', value: 1}
          - {labels: '{alertname="BinauthRefusals",instance="attacked"}', value: 1}
          - {labels: '{alertname="BinauthLowHitRate",instance="cold"}', value: 1}
          - {labels: '{alertname="BinauthBundleBehind",instance="stale"}', value: 1}
          - {labels: '{alertname="BinauthBundleChangedLocally",instance="edited"}', value: 1}
          - {labels: '{alertname="BinauthBundleChangedLocally",instance="auditing"}', value: 1}
          - {labels: '{alertname="BinauthBundleNotTaken",instance="stale"}', value: 1}
          - {labels: '{alertname="BinauthBundleExpiring",instance="stale"}', value: 1}
          - {labels: '{alertname="BinauthSignerExpiring",instance="stale"}', value: 1}
          - {labels: '{alertname="BinauthMeasurementsIncomplete",instance="attacked"}', value: 1}
          - {labels: '{alertname="BinauthEventsDropped",instance="attacked"}', value: 1}
    alert_rule_test:
      # A short pause is no alarm.
      - {alertname: BinauthNotEnforcing, eval_time: 20m, exp_alerts: []}
      - alertname: BinauthRefusals
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: binauth, instance: attacked, reason: modified, severity: warning}
            exp_annotations:
              summary: attacked refused code as modified. See binauth events.
  # A first refusal of its kind counts. The old ones of a host that is new to Prometheus do not.
  - interval: 1m
    input_series:
      - {series: 'binauth_enforcing{job="binauth",instance="probed"}', values: 1x60}
      - {series: 'binauth_decisions_total{job="binauth",instance="probed",verdict="denied",reason="code-injection"}', values: _x30 1x30}
      - {series: 'binauth_enforcing{job="binauth",instance="new"}', values: _x30 1x30}
      - {series: 'binauth_decisions_total{job="binauth",instance="new",verdict="denied",reason="modified"}', values: _x30 4x30}
    alert_rule_test:
      - alertname: BinauthRefusals
        eval_time: 32m
        exp_alerts:
          - exp_labels: {job: binauth, instance: probed, reason: code-injection, severity: warning}
            exp_annotations:
              summary: probed refused code as code-injection. See binauth events.
      - {alertname: BinauthRefusals, eval_time: 45m, exp_alerts: []}
  - interval: 1m
    input_series:
      - {series: 'binauth_bundle_poll_state{job="binauth",instance="starved",state="waiting"}', values: 1x4400}
    alert_rule_test:
      - {alertname: BinauthRolloutStalled, eval_time: 2d, exp_alerts: []}
      - alertname: BinauthRolloutStalled
        eval_time: 73h
        exp_alerts:
          - exp_labels: {job: binauth, instance: starved, state: waiting, severity: warning}
            exp_annotations:
              summary: No rollout has reached starved for three days.
  - interval: 1m
    input_series:
      - {series: 'binauth_kernel_findings{job="binauth",instance="rooted"}', values: 0x10 2x10}
    alert_rule_test:
      - {alertname: BinauthKernelModified, eval_time: 10m, exp_alerts: []}
      - alertname: BinauthKernelModified
        eval_time: 12m
        exp_alerts:
          - exp_labels: {job: binauth, instance: rooted, severity: critical}
            exp_annotations:
              summary: The running kernel of rooted has been modified. Run binauth kernel check there.
