//! Every public path of format version 1. This file stops compiling if one of them is lost.
#![allow(unused_imports)]

use borg_crds::{
    claims::{
        capacity as _, class_cannot_expand as _, has_volume as _, is_bound as _, new_claim as _, request_size as _,
        requested_size as _, storage_class as _, storage_of as _, volume_name as _,
    },
    definition::all as _,
    deployment::{is_rolled_out as _, pod_refusal as _, unscheduled as _},
    gitops::{is_tracking_mark as _, manager as _},
    keys::{
        Access as _, AuthorizedLine as _, Grant as _, Key as _, KeyError as _, KeyFileError as _, KeyList as _,
        MAX_FILE_BYTES as _, MAX_KEYS as _, MAX_LIST_BYTES as _, RejectedKey as _, holds_private_key as _,
        looks_like_key as _, parse_any_keys as _, parse_authorized_keys as _, parse_file as _,
    },
    lifecycle::{
        Action as _, Activity as _, Context as _, Delay as _, Obstacle as _, Stage as _, Standing as _, Step as _,
        delay as _, next_step as _,
        requests::{Next as _, Refusal as _, Undelete as _, keep_data as _, purge as _},
    },
    marks::{
        CREATED_BY as _, FINALIZER as _, HOST_KEY as _, Marks as _, PAUSED as _, PINNED_REPOSITORY as _,
        PROVISIONED as _, PUBLIC_KEY as _, REBIND as _, REPOSITORY as _, RUN_REQUESTED as _, RUN_STARTED as _,
        SCHEDULE as _, START_EMPTY as _, child_metadata as _, labels as _, pod_selector as _,
    },
    period::{Period as _, PeriodError as _, after as _, parse_time as _, parse_timeout as _},
    pods::{
        DefaultUser as _, claim_volume as _, empty_volume as _, mount as _, restricted_container as _,
        restricted_pod as _, volume as _,
    },
    records::{Deadline as _, Deletion as _, Home as _, Protection as _, Record as _, Saved as _},
    repository::{
        BorgBackupRepository as _, ClaimPolicy as _, DEFINITION_NAME as _, DeletionPolicy as _, Endpoint as _,
        Lenient as _, NameError as _, PodSettings as _, RepositoryId as _, RepositorySpec as _, RepositoryStatus as _,
        ResourcePolicy as _, RestrictedKey as _, ScheduleKey as _, ServiceSettings as _, ServiceType as _, State as _,
        StoredRepository as _, VolumeProtection as _, condition as _, definition as _, reason as _, validate_name as _,
    },
    schedule::{
        BorgBackupSchedule as _, Cache as _, Destination as _, Phase as _, Retention as _, Run as _, ScheduleId as _,
        ScheduleSpec as _, ScheduleStatus as _, SecretKey as _, Source as _, StoredSchedule as _, Timetable as _,
        TimetableError as _, definition as _,
        order::{
            ACCESS_DIR as _, Backup as _, CACHE_DIR as _, CONTAINER as _, Choice as _, DATA_DIR as _,
            DUMP_CONTAINER as _, DUMP_DIR as _, EXIT_HOPELESS as _, KNOWN_HOSTS_FILE as _, ORDER_VARIABLE as _,
            Order as _, PASSPHRASE_DIR as _, PASSPHRASE_FILE as _, REPOSITORY_ID_FILE as _, Report as _,
            SSH_KEY_FILE as _, User as _, container_status as _, passphrase as _, trouble as _,
        },
        placement::{credentials as _, has_mode as _, join as _, user_of as _},
        runner::Runner as _,
    },
    server::{
        AUTHORIZED_KEYS_FILE as _, BORG_2_REFUSAL as _, COMPACTION_WITHHELD as _, CONTAINER as _, DATA_DIR as _,
        FULL_ADVICE as _, HOST_KEY_FILE as _, HTTP_PORT as _, SCHEDULE_KEYS_FILE as _, SCRATCH_DIR as _,
        SECRET_DIR as _, SERVICE_PORT as _, SETTINGS_FILE as _, SSH_PORT as _, ServerStatus as _, Settings as _,
        UPGRADE_PORT as _, UPGRADE_PROTOCOL as _, USER as _, VERSION_REQUEST as _, authorized_grants as _,
        authorized_keys as _, authorized_keys_digest as _, public_host_key as _,
    },
    size::{Size as _, SizeError as _},
    snapshot::Snapshot as _,
    text::{is_dotted_name as _, is_plain_name as _, printable as _, sha256 as _, truncate as _},
    write::{Object as _, Write as _, merge_patch as _},
};
