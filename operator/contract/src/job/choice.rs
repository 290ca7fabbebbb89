//! Which archive is wanted, and what of it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::values::archive_path::ArchivePath;

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ArchiveChoice {
    /// The `NAMESPACE.SCHEDULE` prefix of the archives. If it is absent, the repository must hold only one series.
    pub series: Option<String>,
    pub archive: Option<String>,
    pub before: Option<Timestamp>,
    /// The paths that are wanted from the archive, each of which it must have. Empty for the whole archive.
    pub paths: Vec<ArchivePath>,
    /// The archive must be one that an exact restore can use.
    pub is_for_exact_restore: bool,
    /// The PVC may have no file that an exact restore would remove.
    pub expects_no_other_files: bool,
    /// The user that made the archive must be able to give each file its owner.
    pub expects_own_files: bool,
    /// Hides every archive that no schedule of this namespace has made.
    pub namespace: Option<String>,
    /// Present for a restore, which stops instead of choosing an archive that is in doubt.
    pub restore: Option<RestoreWish>,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RestoreWish {
    /// The PVC that gets the files. Absent for a directory on the user's machine.
    pub into: Option<String>,
    /// The PVC whose files the cluster's schedules say are meant.
    pub of: Option<String>,
    /// What the PVC holds is half of an earlier restore, and so counts for nothing.
    pub is_unfinished: bool,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ExtractRequest {
    pub archive: String,
    /// Empty for the whole archive.
    pub paths: Vec<ArchivePath>,
    /// Also removes what the archive lacks.
    pub is_exact: bool,
}
