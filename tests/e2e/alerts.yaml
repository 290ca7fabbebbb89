# For `promtool test rules`, beside a rules.yaml that holds the spec of the PrometheusRule in deploy/monitoring.yaml.
# Each alert has a repository that must fire it and a neighbour that must not.
rule_files: [rules.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="borg-operator"}', values: 1x70 0x20}
      - {series: 'borg_repository_stale{name="stale"}', values: 1x70}
      - {series: 'borg_repository_stale{name="fine"}', values: 0x70}
      - {series: 'borg_repository_used_bytes{name="tight"}', values: 91x70}
      - {series: 'borg_repository_quota_bytes{name="tight"}', values: 100x70}
      - {series: 'borg_repository_full{name="tight"}', values: 0x70}
      - {series: 'borg_repository_used_bytes{name="fine"}', values: 89x70}
      - {series: 'borg_repository_quota_bytes{name="fine"}', values: 100x70}
      - {series: 'borg_repository_full{name="fine"}', values: 0x70}
      - {series: 'borg_repository_full{name="full"}', values: 1x70}
      - {series: 'borg_repository_state{name="fine",state="Ready"}', values: 1x70}
      - {series: 'borg_repository_state{name="walled",state="Ready"}', values: 1x70}
      - {series: 'borg_repository_state{name="flapping",state="Pending"}', values: 1x60 stale}
      - {series: 'borg_repository_state{name="flapping",state="Stalled"}', values: _x61 1x9}
      - {series: 'borg_repository_state{name="starting",state="Pending"}', values: _x65 1x5}
      - {series: 'borg_repository_state{name="orphan",state="Orphaned"}', values: 1x70}
      - {series: 'borg_repository_server_reachable{name="fine"}', values: 1x70}
      - {series: 'borg_repository_server_reachable{name="walled"}', values: 0x70}
      - {series: 'borg_repository_server_reachable{name="orphan"}', values: 0x70}
      - {series: 'borg_repository_server_too_old{name="pinned"}', values: 1x70}
      - {series: 'borg_repository_server_too_old{name="fine"}', values: 1x30 0x39}
      - {series: 'borg_repository_verified{name="damaged"}', values: 0x70}
      - {series: 'borg_repository_verified{name="fine"}', values: 1x70}
      - {series: 'borg_repository_verify_due_timestamp_seconds{name="unread"}', values: -1300000x70}
      - {series: 'borg_repository_verify_due_timestamp_seconds{name="fine"}', values: -1100000x70}
      - {series: 'borg_repository_undo_window{name="cramped"}', values: 0x70}
      - {series: 'borg_repository_undo_window{name="fine"}', values: 1x70}
      - {series: 'borg_repository_offsite{name="uncopied"}', values: 0x70}
      - {series: 'borg_repository_offsite{name="fine"}', values: 1x65 0x4}
      - {series: 'borg_repository_retained_volumes{name="walled"}', values: 2x70}
      - {series: 'borg_repository_retained_volumes{name="orphan"}', values: 1x70}
      - {series: 'borg_repository_retained_volumes{name="fine"}', values: 0x70}
      - {series: 'borg_repository_purge_timestamp_seconds{name="soon"}', values: 600000x70}
      - {series: 'borg_repository_purge_timestamp_seconds{name="later"}', values: 700000x70}
      - {series: 'borg_repository_deletion_timestamp_seconds{name="soon"}', values: 100x70}
      - {series: 'borg_repository_last_write_timestamp_seconds{name="soon"}', values: 99x70}
      - {series: 'borg_repository_deletion_timestamp_seconds{name="later"}', values: 100x70}
      - {series: 'borg_repository_last_write_timestamp_seconds{name="later"}', values: 200x70}
      - {series: 'borg_schedule_last_run_failed{name="failed"}', values: 1x70}
      - {series: 'borg_schedule_last_run_failed{name="fine"}', values: 0x70}
      - {series: 'borg_schedule_next_run_timestamp_seconds{name="missed"}', values: 600x70}
      - {series: 'borg_schedule_next_run_timestamp_seconds{name="fine"}', values: 4000x70}
      - {series: 'borg_schedule_ready{name="stalled"}', values: 0x70}
      - {series: 'borg_schedule_ready{name="fine"}', values: 1x70}
      - {series: 'borg_schedule_backed_up{name="stuck"}', values: 0x70}
      - {series: 'borg_schedule_backed_up{name="failed"}', values: 0x70}
      - {series: 'borg_schedule_backed_up{name="fine"}', values: 1x70}
      - {series: 'borg_schedule_last_success_timestamp_seconds{name="old"}', values: 0x70}
      - {series: 'borg_schedule_last_success_max_age_seconds{name="old"}', values: 3000x70}
      - {series: 'borg_schedule_last_success_timestamp_seconds{name="fine"}', values: 2000x70}
      - {series: 'borg_schedule_last_success_max_age_seconds{name="fine"}', values: 3000x70}
      - {series: 'borg_schedule_restorable{name="truncated"}', values: 0x70}
      - {series: 'borg_schedule_restorable{name="fine"}', values: 1x70}
      - {series: 'borg_schedule_vanished_archives{name="robbed"}', values: 2x70}
      - {series: 'borg_schedule_vanished_archives{name="fine"}', values: 0x70}
      - {series: 'borg_schedule_held_archives{name="shrunk"}', values: 1x70}
      - {series: 'borg_schedule_held_archives{name="fine"}', values: 0x70}
    promql_expr_test:
      - expr: count by (alertname, name) (ALERTS{alertstate="firing"})
        eval_time: 70m
        exp_samples:
          - {labels: '{alertname="BorgRepositoryStale",name="stale"}', value: 1}
          - {labels: '{alertname="BorgRepositoryNearlyFull",name="tight"}', value: 1}
          - {labels: '{alertname="BorgRepositoryNearlyFull",name="full"}', value: 1}
          - {labels: '{alertname="BorgRepositoryNotReady",name="flapping"}', value: 1}
          - {labels: '{alertname="BorgRepositoryUnreachable",name="walled"}', value: 1}
          - {labels: '{alertname="BorgRepositoryServerTooOld",name="pinned"}', value: 1}
          - {labels: '{alertname="BorgRepositoryDamaged",name="damaged"}', value: 1}
          - {labels: '{alertname="BorgRepositoryVerifyOverdue",name="unread"}', value: 1}
          - {labels: '{alertname="BorgRepositoryUndoWindowFailing",name="cramped"}', value: 1}
          - {labels: '{alertname="BorgScheduleArchivesVanished",name="robbed"}', value: 1}
          - {labels: '{alertname="BorgRepositoryOffsiteFailing",name="uncopied"}', value: 1}
          - {labels: '{alertname="BorgRepositoryRetainedVolumes",name="walled"}', value: 1}
          - {labels: '{alertname="BorgRepositoryPurgeSoon",name="soon"}', value: 1}
          - {labels: '{alertname="BorgRepositoryWrittenWhileDeleted",name="later"}', value: 1}
          - {labels: '{alertname="BorgRepositoryOrphaned",name="orphan"}', value: 1}
          - {labels: '{alertname="BorgScheduleRunFailed",name="failed"}', value: 1}
          - {labels: '{alertname="BorgScheduleNotRestorable",name="truncated"}', value: 1}
          - {labels: '{alertname="BorgScheduleRunMissed",name="missed"}', value: 1}
          - {labels: '{alertname="BorgScheduleNotReady",name="stalled"}', value: 1}
          - {labels: '{alertname="BorgScheduleNotBackedUp",name="stuck"}', value: 1}
          - {labels: '{alertname="BorgScheduleLastSuccessTooOld",name="old"}', value: 1}
          - {labels: '{alertname="BorgScheduleSourceShrank",name="shrunk"}', value: 1}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 90m
        exp_samples:
          - {labels: '{alertname="BorgOperatorDown"}', value: 1}
  - interval: 1m
    input_series:
      - {series: 'borg_schedule_suspended{name="forgotten"}', values: 1x1500}
      - {series: 'borg_schedule_suspended{name="briefly"}', values: 0x1000 1x499}
    promql_expr_test:
      - expr: count by (name) (ALERTS{alertname="BorgScheduleSuspended",alertstate="firing"})
        eval_time: 25h
        exp_samples:
          - {labels: '{name="forgotten"}', value: 1}
  - interval: 1m
    input_series:
      - {series: 'borg_schedule_ready{namespace="shop",name="db"}', values: 1x70}
      - {series: 'borg_claim_scheduled{namespace="shop",name="db"}', values: 1x70}
      - {series: 'borg_claim_scheduled{namespace="shop",name="forgotten"}', values: 0x70}
      - {series: 'borg_claim_scheduled{namespace="playground",name="toy"}', values: 0x70}
    promql_expr_test:
      - expr: count by (name) (ALERTS{alertname="BorgClaimNotScheduled",alertstate="firing"})
        eval_time: 65m
        exp_samples:
          - {labels: '{name="forgotten"}', value: 1}
