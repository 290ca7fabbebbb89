//! The containers, mounts and files of a Job's pod.

pub const CONTAINER: &str = "borg";
pub const DUMP_CONTAINER: &str = "dump";
pub const CHECK_CONTAINER: &str = "check";
pub const PING_CONTAINER: &str = "ping";
/// The environment variable that holds the request as JSON.
pub const REQUEST_VARIABLE: &str = "BORG_SERVER_ORDER";
/// The exit code of a failure that a retry cannot fix.
pub const EXIT_PERMANENT_ERROR: u8 = 3;
/// Where the source or the restore's target is mounted. Borg's files cache depends on this path.
pub const DATA_DIR: &str = "/source";
pub const DUMP_DIR: &str = "/dump";
/// Where Kubernetes' client libraries look for a token.
pub const TOKEN_DIR: &str = "/var/run/secrets/kubernetes.io/serviceaccount";
/// Where a drill's check container finds the restored files.
pub const RESTORE_DIR: &str = "/restore";
/// Where the ping container finds its URL.
pub const PING_URL_DIR: &str = "/etc/borg-ping";
/// Where the borg container tells the ping container how the run has ended.
pub const PING_RESULT_DIR: &str = "/run/borg-ping";
pub const CACHE_DIR: &str = "/cache";
pub const CACHE_VOLUME: &str = "borg-cache";
pub const ACCESS_DIR: &str = "/etc/borg-access";
pub const PASSPHRASE_DIR: &str = "/etc/borg-passphrase";

pub const SSH_KEY_FILE: &str = "ssh-key";
pub const KNOWN_HOSTS_FILE: &str = "known_hosts";
pub const REPOSITORY_ID_FILE: &str = "repository-id";
pub const PASSPHRASE_FILE: &str = "passphrase";
pub const PING_URL_FILE: &str = "url";
/// The name of the source PVC replaces this in the URL.
pub const CLAIM_IN_PING: &str = "{claim}";
pub const NO_CLAIM_TO_PING: &str = "the URL in the Secret has {claim}, but the schedule's source is not a PVC. Give the schedule a Secret whose URL has none.";
