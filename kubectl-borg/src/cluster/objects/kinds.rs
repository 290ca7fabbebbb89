//! The kinds that any editor of a namespace may read or create. Doing so on a tenant's word gives the tenant nothing new.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use k8s_openapi::api::{
    authorization::v1::{SelfSubjectRulesReview, SelfSubjectRulesReviewSpec},
    rbac::v1::{ClusterRole, PolicyRule},
};
use kube::{Api, api::PostParams};

use crate::cluster::{Cluster, IfPermitted};

const ANY: &str = "*";
/// In these groups, the ClusterRole `admin` has no more than `edit`.
const USUAL_GROUPS: [&str; 7] = ["", "apps", "autoscaling", "batch", "kopf.dev", "networking.k8s.io", "policy"];

/// The plural names in each API group.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Kinds(BTreeMap<String, BTreeSet<String>>);

impl Kinds {
    /// What the ClusterRole `edit` may `verb`, or with `is_all`, what the user may.
    pub async fn permitted(cluster: &Cluster, verb: &str, is_all: bool) -> Result<Self> {
        if is_all && cluster.may(verb, "*:*").await? {
            return Ok(Self([(ANY.to_owned(), [ANY.to_owned()].into())].into()));
        }
        let roles = Api::<ClusterRole>::all(cluster.client.clone());
        if !is_all && let Some(role) = cluster.call(roles.get_opt("edit")).await.if_permitted()?.flatten() {
            return Ok(Self::of(&role.rules.unwrap_or_default(), verb));
        }
        // A tenant may not read that role, but has its permissions.
        let spec = SelfSubjectRulesReviewSpec { namespace: Some(cluster.namespace.clone()) };
        let review = SelfSubjectRulesReview { spec, ..SelfSubjectRulesReview::default() };
        let review = cluster.call(Api::all(cluster.client.clone()).create(&PostParams::default(), &review)).await?;
        let rules = review.status.into_iter().flat_map(|status| status.resource_rules).map(|rule| PolicyRule {
            api_groups: rule.api_groups,
            resources: rule.resources,
            resource_names: rule.resource_names,
            verbs: rule.verbs,
            non_resource_urls: None,
        });
        let own = Self::of(&Vec::from_iter(rules), verb);
        Ok(if is_all { own } else { own.in_usual_groups() })
    }

    pub fn of(rules: &[PolicyRule], verb: &str) -> Self {
        let mut kinds = Self::default();
        let grants = |rule: &&PolicyRule| {
            rule.verbs.iter().any(|own| own == verb || own == ANY)
                && rule.resource_names.as_ref().is_none_or(Vec::is_empty)
        };
        for rule in rules.iter().filter(grants) {
            for group in rule.api_groups.iter().flatten() {
                for plural in rule.resources.iter().flatten().filter(|plural| !plural.contains('/')) {
                    kinds.0.entry(group.clone()).or_default().insert(plural.clone());
                }
            }
        }
        kinds
    }

    pub fn has(&self, group: &str, plural: &str) -> bool {
        [group, ANY]
            .iter()
            .filter_map(|group| self.0.get(*group))
            .any(|plurals| plurals.contains(plural) || plurals.contains(ANY))
    }

    pub fn rules(&self, verb: &str) -> Vec<PolicyRule> {
        let rule = |(group, plurals): (&String, &BTreeSet<String>)| PolicyRule {
            api_groups: Some(vec![group.clone()]),
            resources: Some(plurals.iter().cloned().collect()),
            verbs: vec![verb.to_owned()],
            ..PolicyRule::default()
        };
        self.0.iter().map(rule).collect()
    }

    fn in_usual_groups(&self) -> Self {
        let plurals = |group: &str| {
            BTreeSet::from_iter([group, ANY].iter().filter_map(|group| self.0.get(*group)).flatten().cloned())
        };
        Self(
            USUAL_GROUPS
                .iter()
                .map(|group| ((*group).to_owned(), plurals(group)))
                .filter(|(_, plurals)| !plurals.is_empty())
                .collect(),
        )
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_permission_for_all_objects_of_a_kind_counts() {
        let rules = json!([
            {"apiGroups": [""], "resources": ["secrets", "pods/exec"], "verbs": ["list", "create"]},
            {"apiGroups": [""], "resources": ["configmaps"], "verbs": ["*"], "resourceNames": ["one"]},
            {"apiGroups": [""], "resources": ["resourcequotas"], "verbs": ["list"]},
            {"apiGroups": ["rbac.authorization.k8s.io"], "resources": ["*"], "verbs": ["*"]},
        ]);
        let kinds = Kinds::of(&serde_json::from_value::<Vec<_>>(rules).unwrap(), "create");
        let has = |kinds: &Kinds| {
            ["secrets", "pods", "pods/exec", "configmaps", "resourcequotas"].map(|plural| kinds.has("", plural))
        };
        assert_eq!(has(&kinds), [true, false, false, false, false]);
        assert!(
            kinds.has("rbac.authorization.k8s.io", "roles")
                && !kinds.in_usual_groups().has("rbac.authorization.k8s.io", "roles")
        );
    }
}
