//! The public paths and names of format version 1. Programs that import them keep compiling; new code does not use them.

pub use crate::{
    names::gitops,
    values::{keys, period, size, text},
    workloads::{claims, pods},
};

pub mod definition {
    pub use crate::api::definitions as all;
}

pub mod deployment {
    pub use crate::workloads::progress::{is_rolled_out, pod_refusal, unscheduled};
}

pub mod lifecycle {
    pub use crate::{
        deletion::{Activity, Context, Delay, ListingEntry as Standing, Obstacle, Stage, delay, next_step},
        plan::{Action, Step},
    };

    pub mod requests {
        pub use crate::deletion::requests::{NextStep as Next, RequestError as Refusal, Undelete, keep_data, purge};
    }
}

pub mod marks {
    pub use crate::names::{
        CREATED_BY, FINALIZER, HOST_KEY, MetadataExt as Marks, PAUSED, PINNED_REPOSITORY, PROVISIONED, PUBLIC_KEY,
        REBIND, REPOSITORY, RUN_REQUESTED, RUN_STARTED, SCHEDULE, START_EMPTY, child_metadata, labels, pod_selector,
    };
}

pub mod records {
    pub use crate::deletion::records::{
        Deadline, Deletion, HomeNamespace as Home, Protection, Record, SavedResource as Saved,
    };
}

pub mod repository {
    pub use crate::{
        api::{Lenient, repository::*},
        names::{NameError, RepositoryId, validate_name},
    };
}

pub mod schedule {
    pub use crate::{
        api::schedule::*,
        names::ScheduleId,
        values::cron::{Timetable, TimetableError},
        workloads::placement,
    };

    pub mod order {
        pub use crate::{
            contract::job::{
                ACCESS_DIR, ArchiveChoice as Choice, BackupRequest as Backup, CACHE_DIR, CONTAINER, DATA_DIR,
                DUMP_CONTAINER, DUMP_DIR, EXIT_PERMANENT_ERROR as EXIT_HOPELESS, JobReport as Report,
                JobRequest as Order, KNOWN_HOSTS_FILE, PASSPHRASE_DIR, PASSPHRASE_FILE, REPOSITORY_ID_FILE,
                REQUEST_VARIABLE as ORDER_VARIABLE, SSH_KEY_FILE, User, container_status,
            },
            values::passphrase::read_as_version_1 as passphrase,
            workloads::progress::pod_problem as trouble,
        };
    }

    pub mod runner {
        pub use crate::workloads::job::JobBuilder as Runner;
    }
}

pub mod server {
    pub use crate::{
        contract::server::*,
        names::{DATA_DIR, USER},
    };

    pub const COMPACTION_WITHHELD: &str = crate::contract::notice::VERSION_1_COMPACTION_WITHHELD;
}

pub mod snapshot {
    pub use crate::plan::RepositoryObjects as Snapshot;
}

pub mod write {
    pub use crate::plan::{Object, Write, merge_patch};
}
