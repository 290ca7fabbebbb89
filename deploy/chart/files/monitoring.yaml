# Copied from deploy/monitoring.yaml by `BLESS=1 cargo test`. Do not edit.
# Needs the Prometheus Operator's CRDs.
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: borg-operator
  namespace: borg-system
  labels:
    app.kubernetes.io/name: borg-operator
    app.kubernetes.io/part-of: kubectl-borg
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: borg-operator}
  endpoints:
    - port: metrics
      path: /metrics
      interval: 60s
      # A repository's `namespace` label must not be replaced by the operator's.
      honorLabels: true
      # Otherwise a restart of the operator would end every series, and reset every pending alert.
      relabelings:
        - {targetLabel: instance, replacement: borg-operator}
        - {action: labeldrop, regex: pod}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: borg-operator
  namespace: borg-system
  labels:
    app.kubernetes.io/name: borg-operator
    app.kubernetes.io/part-of: kubectl-borg
spec:
  groups:
    - name: kubectl-borg
      rules:
        - alert: BorgRepositoryStale
          expr: borg_repository_stale == 1
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: The repository {{ $labels.namespace }}/{{ $labels.name }} has had no backup for longer than its spec.staleAfter
            description: Check its clients, and run kubectl borg doctor {{ $labels.name }} -n {{ $labels.namespace }}
        - alert: BorgRepositoryNearlyFull
          expr: borg_repository_used_bytes / borg_repository_quota_bytes > 0.9 or borg_repository_full == 1
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: The repository {{ $labels.namespace }}/{{ $labels.name }} is nearly full
            description: Prune and compact the repository, or grow it with kubectl borg resize {{ $labels.name }} SIZE -n {{ $labels.namespace }}
        - alert: BorgRepositoryNotReady
          expr: max without (state) (borg_repository_state{state=~"Pending|Stalled"})
          for: 15m
          labels: {severity: critical}
          annotations:
            summary: The repository {{ $labels.namespace }}/{{ $labels.name }} is not ready
            description: To find the cause, run kubectl borg doctor {{ $labels.name }} -n {{ $labels.namespace }}
        - alert: BorgRepositoryUnreachable
          expr: >-
            borg_repository_server_reachable == 0
            and ignoring (state) borg_repository_state{state="Ready"}
          for: 30m
          labels: {severity: warning}
          annotations:
            summary: The operator cannot reach the server of the repository {{ $labels.namespace }}/{{ $labels.name }}
            description: The repository's used space and last write are unknown, so the alerts about them cannot fire. Allow the operator to reach port 8080 of the server's pod.
        - alert: BorgRepositoryServerTooOld
          expr: borg_repository_server_too_old == 1
          for: 1h
          labels: {severity: warning}
          annotations:
            summary: The server of {{ $labels.namespace }}/{{ $labels.name }} is too old to find damage, keep an undo window or copy off-site
            description: To use the default image, run kubectl borg set {{ $labels.name }} -n {{ $labels.namespace }} --unset image
        - alert: BorgRepositoryDamaged
          expr: borg_repository_verified == 0
          for: 1m
          labels: {severity: critical}
          annotations:
            summary: The repository {{ $labels.namespace }}/{{ $labels.name }} is damaged, or has lost its history
            description: For details, run kubectl borg status {{ $labels.name }} -n {{ $labels.namespace }}
        - alert: BorgRepositoryVerifyOverdue
          expr: time() - borg_repository_verify_due_timestamp_seconds > 14 * 86400
          for: 1h
          labels: {severity: warning}
          annotations:
            summary: The repository {{ $labels.namespace }}/{{ $labels.name }} should have been verified two weeks ago
            description: To verify it now, run kubectl borg verify {{ $labels.name }} -n {{ $labels.namespace }}
        - alert: BorgRepositoryUndoWindowFailing
          expr: borg_repository_undo_window == 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: The repository {{ $labels.namespace }}/{{ $labels.name }} cannot be compacted, or its undo window has no effect
            description: For details, run kubectl borg status {{ $labels.name }} -n {{ $labels.namespace }}
        - alert: BorgRepositoryOffsiteFailing
          expr: borg_repository_offsite == 0
          for: 15m
          labels: {severity: critical}
          annotations:
            summary: The off-site copy of the repository {{ $labels.namespace }}/{{ $labels.name }} is failing, late or incomplete
            description: For details, run kubectl borg offsite status {{ $labels.name }} -n {{ $labels.namespace }}
        - alert: BorgRepositoryRetainedVolumes
          expr: borg_repository_retained_volumes > 0 unless ignoring (state) borg_repository_state{state=~"Deleted|Orphaned"}
          for: 1h
          labels: {severity: warning}
          annotations:
            summary: The repository {{ $labels.namespace }}/{{ $labels.name }} has retained PersistentVolumes that no ResourceQuota counts
            description: For details, run kubectl borg status {{ $labels.name }} -n {{ $labels.namespace }}
        - alert: BorgRepositoryPurgeSoon
          expr: borg_repository_purge_timestamp_seconds - time() < 7 * 86400
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: The repository {{ $labels.namespace }}/{{ $labels.name }} will be purged within 7 days
            description: To keep it, run kubectl borg undelete {{ $labels.name }} -n {{ $labels.namespace }}
        - alert: BorgRepositoryWrittenWhileDeleted
          expr: borg_repository_last_write_timestamp_seconds >= borg_repository_deletion_timestamp_seconds
          for: 1m
          labels: {severity: critical}
          annotations:
            summary: The repository {{ $labels.namespace }}/{{ $labels.name }} is deleted, but a client still writes to it
            description: Point the client at another repository, or run kubectl borg undelete {{ $labels.name }} -n {{ $labels.namespace }}
        - alert: BorgRepositoryOrphaned
          expr: max without (state) (borg_repository_state{state="Orphaned"})
          for: 1h
          labels: {severity: warning}
          annotations:
            summary: The repository {{ $labels.namespace }}/{{ $labels.name }} still has data, but no BorgBackupRepository and no purge date
            description: To bring it back, run kubectl borg undelete {{ $labels.name }} -n {{ $labels.namespace }}. To erase the data, run kubectl borg purge {{ $labels.name }} -n {{ $labels.namespace }}
        - alert: BorgScheduleRunFailed
          expr: borg_schedule_last_run_failed == 1
          for: 1m
          labels: {severity: critical}
          annotations:
            summary: The last backup of the schedule {{ $labels.namespace }}/{{ $labels.name }} has failed
            description: For details, run kubectl borg schedule status {{ $labels.name }} -n {{ $labels.namespace }}
        - alert: BorgScheduleNotRestorable
          expr: borg_schedule_restorable == 0
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: The restore drill of the schedule {{ $labels.namespace }}/{{ $labels.name }} has failed or does not run
            description: For details, run kubectl borg schedule status {{ $labels.name }} -n {{ $labels.namespace }}
        - alert: BorgScheduleRunMissed
          expr: time() - borg_schedule_next_run_timestamp_seconds > 0
          for: 15m
          labels: {severity: critical}
          annotations:
            summary: A backup of the schedule {{ $labels.namespace }}/{{ $labels.name }} has not started on time
            description: For details, run kubectl borg schedule status {{ $labels.name }} -n {{ $labels.namespace }}
        - alert: BorgScheduleNotReady
          expr: borg_schedule_ready == 0
          for: 15m
          labels: {severity: critical}
          annotations:
            summary: The schedule {{ $labels.namespace }}/{{ $labels.name }} cannot run
            description: For details, run kubectl borg schedule status {{ $labels.name }} -n {{ $labels.namespace }}
        - alert: BorgScheduleNotBackedUp
          expr: borg_schedule_backed_up == 0 unless borg_schedule_last_run_failed == 1
          for: 15m
          labels: {severity: critical}
          annotations:
            summary: The source of the schedule {{ $labels.namespace }}/{{ $labels.name }} is not being backed up
            description: For details, run kubectl borg schedule status {{ $labels.name }} -n {{ $labels.namespace }}
        - alert: BorgScheduleLastSuccessTooOld
          expr: time() - borg_schedule_last_success_timestamp_seconds > borg_schedule_last_success_max_age_seconds
          for: 15m
          labels: {severity: critical}
          annotations:
            summary: The last backup of the schedule {{ $labels.namespace }}/{{ $labels.name }} is {{ $value | humanizeDuration }} old
            description: For details, run kubectl borg schedule status {{ $labels.name }} -n {{ $labels.namespace }}
        - alert: BorgScheduleSuspended
          expr: borg_schedule_suspended == 1
          for: 24h
          labels: {severity: warning}
          annotations:
            summary: The schedule {{ $labels.namespace }}/{{ $labels.name }} has been suspended for a day
            description: To resume backups, run kubectl borg schedule resume {{ $labels.name }} -n {{ $labels.namespace }}
        - alert: BorgScheduleSourceShrank
          expr: borg_schedule_held_archives > 0
          for: 1m
          labels: {severity: warning}
          annotations:
            summary: The source of the schedule {{ $labels.namespace }}/{{ $labels.name }} has shrunk or changed, and an earlier archive is held for 30 days
            description: For details, run kubectl borg schedule status {{ $labels.name }} -n {{ $labels.namespace }}
        - alert: BorgScheduleArchivesVanished
          expr: borg_schedule_vanished_archives > 0
          for: 1m
          labels: {severity: critical}
          annotations:
            summary: Something has deleted archives of the schedule {{ $labels.namespace }}/{{ $labels.name }}
            description: A rollback can bring them back until they are compacted away. Run kubectl borg schedule status {{ $labels.name }} -n {{ $labels.namespace }}
        - alert: BorgClaimNotScheduled
          expr: borg_claim_scheduled == 0 and on (namespace) borg_schedule_ready
          for: 1h
          labels: {severity: warning}
          annotations:
            summary: No schedule backs up the PVC {{ $labels.namespace }}/{{ $labels.name }}, although its namespace has one
            description: For details, run kubectl borg coverage -n {{ $labels.namespace }}
        - alert: BorgOperatorDown
          expr: absent(up{job="borg-operator"} == 1)
          for: 10m
          labels: {severity: critical}
          annotations:
            summary: The borg operator is down
            description: Backups continue, but no changes are applied, and nothing is purged or monitored. Run kubectl get pods -n borg-system
