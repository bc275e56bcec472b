# Prometheus alerts for binauth. Give hosts that follow different bundles different `fleet` labels.
groups:
  - name: binauth
    rules:
      - alert: BinauthDown
        expr: up{job="binauth"} == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "binauthd on {{ $labels.instance }} does not answer. The kernel keeps the last policy, but nothing confirms it."
      - alert: BinauthHooksNotRunning
        expr: binauth_hooks_live == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The hooks do not run on {{ $labels.instance }}. Run binauth doctor there."
      - alert: BinauthKernelModified
        expr: binauth_kernel_findings > 0
        labels: {severity: critical}
        annotations:
          summary: "The running kernel of {{ $labels.instance }} has been modified. Run binauth kernel check there."
      - alert: BinauthFallback
        expr: binauth_fallback == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot use its store, and allows only installed packages. binauth status has the command that mends it."
      - alert: BinauthHookGroupFailed
        expr: binauth_hook_group_ok == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The hooks for {{ $labels.group }} do not work on {{ $labels.instance }}. See binauth status."
      - alert: BinauthWarnings
        expr: binauth_warnings > 0
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "binauth status warns on {{ $labels.instance }}, as it does of a store that cannot be written or a new kernel that could not enforce."
      - alert: BinauthNotEnforcing
        expr: binauth_enforcing == 0 and binauth_hooks_live == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is in audit mode."
      - alert: BinauthRefusals
        # The rarer kinds have no series until their first refusal, which increase() would miss.
        expr: |
          sum without (hook, verdict) (
            increase(binauth_decisions_total{verdict="denied"}[10m]) > 0
            or
            (binauth_decisions_total{verdict="denied"} > 0 unless binauth_decisions_total offset 10m)
              and on (job, instance) binauth_enforcing offset 10m
          )
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} refused code as {{ $labels.reason }}. See binauth events."
      - alert: BinauthLowHitRate
        expr: |
          rate(binauth_cache_misses_total[15m]) > 0.1 * (rate(binauth_cache_hits_total[15m]) + rate(binauth_cache_misses_total[15m]))
          and rate(binauth_cache_misses_total[15m]) > 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Under 90% of checks on {{ $labels.instance }} hit the cache."
      - alert: BinauthBundleBehind
        expr: |
          binauth_bundle_serial < on (job, fleet) group_left () max by (job, fleet) (binauth_bundle_serial)
          unless ignoring (state) binauth_bundle_poll_state{state="waiting"} == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has an older bundle than the rest of its fleet."
      - alert: BinauthBundleChangedLocally
        expr: binauth_bundle_missing_records > 0 or binauth_bundle_mode_differs == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} lacks records of its bundle, or is in another mode."
      - alert: BinauthBundleNotTaken
        expr: binauth_bundle_poll_state{state=~"refused|unreachable"} == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The bundle offered to {{ $labels.instance }} is {{ $labels.state }}. See binauth status."
      - alert: BinauthBundleExpiring
        expr: binauth_bundle_expiry_timestamp_seconds - time() < 3 * 86400
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "The bundle of {{ $labels.instance }} expires within three days, and then no new host takes it."
      - alert: BinauthSignerExpiring
        expr: binauth_bundle_signers_expiry_timestamp_seconds - time() < 21 * 86400
        labels: {severity: critical}
        annotations:
          summary: "Within three weeks {{ $labels.instance }} will trust no valid signer, and take no bundle."
      - alert: BinauthRolloutStalled
        expr: binauth_bundle_poll_state{state="waiting"} == 1
        for: 3d
        labels: {severity: warning}
        annotations:
          summary: "No rollout has reached {{ $labels.instance }} for three days."
      - alert: BinauthMeasurementsIncomplete
        expr: binauth_measurements_complete == 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot pass attestation until it reboots. See binauth status."
      - alert: BinauthEventsDropped
        expr: increase(binauth_events_dropped_total[10m]) > 0
        labels: {severity: info}
        annotations:
          summary: "Some refusals on {{ $labels.instance }} are missing from binauth events."
