# A Prometheus rule file, and the source of the chart's PrometheusRule. It expects job="class-syncer".
groups:
  - name: class-syncer
    rules:
      # A shard with no pod exports nothing, so the rules must be told how many there are.
      # The chart fills in its `shards` value. Without the chart, set the number here.
      - record: syncer:shards:expected
        expr: vector(1)

      - alert: ClassSyncerNoLeader
        expr: (sum(syncer_leader) or vector(0)) < syncer:shards:expected
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: A shard has no leader, so its tenants are not being synced.
          runbook: docs/runbook.md#classsyncernoleader

      - alert: ClassSyncerReplicaDown
        expr: up{job="class-syncer"} == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped."
          runbook: docs/runbook.md#classsyncerreplicadown

      - alert: ClassSyncerSuperSilent
        expr: time() - syncer_super_last_contact_timestamp_seconds > 300
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has not heard from the super cluster for over five minutes."
          runbook: docs/runbook.md#classsyncersupersilent

      - alert: ClassSyncerSuperWatchFailing
        expr: min by (resource) (syncer_super_watch_healthy) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The daemon cannot read {{ $labels.resource }} in the super cluster.
          runbook: docs/runbook.md#classsyncersuperwatchfailing

      - alert: ClassSyncerSettingsNotApplied
        expr: min(syncer_settings_valid) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The settings file is invalid, empty or needs a restart, so earlier settings are in use.
          runbook: docs/runbook.md#classsyncersettingsnotapplied

      # An exception is meant to expire.
      - alert: ClassSyncerWarnings
        expr: max by (reason) (syncer_warnings{reason!="ExceptionExpired"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The settings or super's classes have a slip ({{ $labels.reason }}).
          runbook: docs/runbook.md#classsyncerwarnings

      # A paused tenant is not synced either, and is no reason to alert.
      - alert: ClassSyncerTenantNotSynced
        expr: max by (tenant) (syncer_tenant_synced) == 0 unless max by (tenant) (syncer_tenant_paused)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Tenant {{ $labels.tenant }} is not in sync with the super cluster.
          runbook: docs/runbook.md#classsyncertenantnotsynced

      # For whatever the alerts above do not cover, such as a name conflict.
      - alert: ClassSyncerTenantNotReady
        expr: >-
          max by (tenant) (syncer_tenant_ready) == 0
          unless max by (tenant) (syncer_tenant_paused)
          unless on (tenant) ALERTS{alertname="ClassSyncerTenantNotSynced", alertstate="firing"}
          unless on () syncer_super_watch_healthy{resource="storageclasses"} == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Tenant {{ $labels.tenant }} lacks something that it is offered.
          runbook: docs/runbook.md#classsyncertenantnotready

      # What a tenant can cure is left to the Event on its claim.
      - alert: ClassSyncerClaimsStuck
        expr: sum by (class, reason) (syncer_stuck_claims{actor="operator"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} claims are stuck until an operator acts ({{ $labels.reason }}{{ with $labels.class }}, class {{ . }}{{ end }})."
          runbook: docs/runbook.md#classsyncerclaimsstuck

      - alert: ClassSyncerUnofferedVolume
        expr: min by (tenant) (syncer_tenant_only_offered_volumes) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Tenant {{ $labels.tenant }} has a volume on a class that it was never offered.
          runbook: docs/runbook.md#classsyncerunofferedvolume

      - alert: ClassSyncerClaimsNotEnforced
        expr: min by (tenant) (syncer_tenant_claims_enforced) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Super does not refuse the forbidden claims of tenant {{ $labels.tenant }}.
          runbook: docs/runbook.md#classsyncerclaimsnotenforced

      - alert: ClassSyncerClaimsUnjudged
        expr: sum(increase(syncer_admission_requests_total{decision="unjudged"}[15m])) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: Claims were admitted in super without being judged.
          runbook: docs/runbook.md#classsyncerclaimsunjudged

      # Nothing is lost, but a tenant that is offered no class is nearly always a slip.
      - alert: ClassSyncerWithdrawalHeld
        expr: sum(syncer_withdrawals_held) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} tenants are offered no class, and keep their copies for now."
          runbook: docs/runbook.md#classsyncerwithdrawalheld

      # The second half keeps a new installation quiet until it has published a class.
      - alert: ClassSyncerNothingOffered
        expr: >-
          sum(syncer_tenants_offered_nothing) - sum(syncer_withdrawals_held) > 0
          and max(max_over_time(syncer_published_objects{kind="StorageClass"}[1d])) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} tenants are offered no class."
          runbook: docs/runbook.md#classsyncernothingoffered

      # A tenant that is down has ClassSyncerTenantNotSynced.
      - alert: ClassSyncerWebhookUnreachable
        expr: >-
          max by (tenant) (syncer_tenant_webhook_reachable) == 0
          and max by (tenant) (syncer_tenant_synced) == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The apiserver of tenant {{ $labels.tenant }} does not reach the webhook.
          runbook: docs/runbook.md#classsyncerwebhookunreachable

      - alert: ClassSyncerCertificateExpiring
        expr: min(syncer_webhook_certificate_expiry_timestamp_seconds > 0) - time() < 7 * 86400
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: The webhook's certificate has less than seven days left.
          runbook: docs/runbook.md#classsyncercertificateexpiring

      # Only info: RemovalBlocked is also the normal state of a tenant-made class that a bound claim uses.
      # increase() misses the first count of a new series; the second half catches it.
      - alert: ClassSyncerWorkBlocked
        expr: >-
          sum by (kind, reason) (
            increase(syncer_decisions_total{reason=~"Contested|RemovalBlocked|UpgradeHeld"}[1h]) > 0
            or (
              syncer_decisions_total{reason=~"Contested|RemovalBlocked|UpgradeHeld"} > 0
              unless syncer_decisions_total offset 1h
            )
          )
        for: 5m
        labels: {severity: info}
        annotations:
          summary: A tenant had {{ $labels.reason }} on a {{ $labels.kind }} in the last hour.
          runbook: docs/runbook.md#classsyncerworkblocked

      - alert: ClassSyncerOverloaded
        expr: avg_over_time(syncer_event_loop_lag_seconds[5m]) > 0.5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is short of CPU, so syncs and admission answers are late."
          runbook: docs/runbook.md#classsynceroverloaded
