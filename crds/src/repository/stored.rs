//! A BorgBackupRepository as it is stored in the cluster, where its spec or status may be malformed.

use borg_contract::values::size::Size;
use kube::{
    Resource,
    core::{ObjectMeta, TypeMeta},
};
use serde::{Deserialize, Serialize};

use super::{BorgBackupRepository, RepositorySpec, RepositoryStatus, ResourcePolicy};
use crate::{Lenient, names::gitops};

/// A [`BorgBackupRepository`] that always deserializes, so that one malformed object does not break a whole list.
#[derive(Clone, Debug, Deserialize, PartialEq, Resource, Serialize)]
#[resource(inherit = "BorgBackupRepository")]
pub struct StoredRepository {
    #[serde(flatten)]
    types: Option<TypeMeta>,
    pub metadata: ObjectMeta,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub spec: Option<Lenient<RepositorySpec>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub status: Option<Lenient<RepositoryStatus>>,
}

impl StoredRepository {
    pub fn new(metadata: ObjectMeta, spec: RepositorySpec) -> Self {
        let types = TypeMeta { api_version: Self::api_version(&()).into(), kind: Self::kind(&()).into() };
        Self { types: Some(types), metadata, spec: Some(Lenient::Valid(spec)), status: None }
    }

    /// The spec, or what is wrong with it.
    pub fn spec(&self) -> Result<&RepositorySpec, String> {
        let spec = self.spec.as_ref().ok_or("it has no spec")?.valid()?;
        let is_sized = spec.size().is_some_and(|size| size >= Size::MIN);
        if is_sized { Ok(spec) } else { Err(format!("spec.storage must be a size of {} or more", Size::MIN)) }
    }

    pub fn status(&self) -> Option<&RepositoryStatus> {
        self.status.as_ref()?.valid().ok()
    }

    /// The status, unless it describes an earlier generation.
    pub fn current_status(&self) -> Option<&RepositoryStatus> {
        self.status().filter(|status| status.observed_generation == self.metadata.generation)
    }

    /// The default is `Remove` under GitOps tools, which hang on a Terminating object or mistake it for a live one.
    pub fn resource_policy(&self) -> ResourcePolicy {
        let default = if gitops::manager(self).is_some() { ResourcePolicy::Remove } else { ResourcePolicy::Hold };
        self.spec().ok().and_then(|spec| spec.deletion.as_ref()?.resource).unwrap_or(default)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_malformed_spec_is_kept_and_explained() {
        let json = json!({"metadata": {"name": "a"}, "spec": {"storage": "1Gi", "authorizedKeys": 7}});
        let stored: StoredRepository = serde_json::from_value(json.clone()).unwrap();
        assert!(stored.spec().unwrap_err().contains("expected a sequence"));
        assert_eq!(serde_json::to_value(stored).unwrap(), json);
    }
}
