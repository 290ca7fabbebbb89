//! A schedule's name, and the names derived from it.

use std::{
    fmt,
    hash::{Hash, Hasher},
};

use crate::values::text::{is_plain_name, printable, sha256};

/// The suffix of every archive that is not proven to be a complete backup.
pub const PARTIAL_SUFFIX: &str = ".partial";
/// The suffix of an archive in which a database may not be consistent.
pub const LIVE_SUFFIX: &str = ".live";
/// The time in an archive's name. Colons would cause problems in file names and with borg's `::` separator.
pub const ARCHIVE_TIME: &str = "%Y-%m-%dT%H-%M-%SZ";

#[derive(Clone, Debug, Default, Eq, Hash, PartialEq)]
pub struct ScheduleId {
    pub namespace: String,
    pub name: String,
    alias: Alias,
}

/// `PARENT/PVC` for the child of a selector. It is only for messages, so it takes no part in comparisons.
#[derive(Clone, Debug, Default, Eq)]
struct Alias(Option<String>);

impl PartialEq for Alias {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Hash for Alias {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

impl ScheduleId {
    /// The same limit as for a CronJob, whose Job names are 11 characters longer.
    pub const MAX_NAME: usize = 52;

    pub fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.to_owned(), name: name.to_owned(), alias: Alias(None) }
    }

    /// Reads `NAME`, or `NAME/PVC` for the child that backs up that PVC.
    pub fn parse(namespace: &str, text: &str) -> Self {
        text.split_once('/')
            .map_or_else(|| Self::new(namespace, text), |(parent, claim)| Self::new(namespace, parent).child(claim))
    }

    /// The name as people know it, which is the reverse of [`Self::parse`].
    pub fn known_as(&self) -> &str {
        self.alias.0.as_deref().unwrap_or(&self.name)
    }

    /// The same schedule under its name `PARENT/PVC`, if it is that child.
    #[must_use]
    pub fn also_known_as(self, alias: Option<&str>) -> Self {
        alias.map(|alias| Self::parse(&self.namespace, alias)).filter(|child| *child == self).unwrap_or(self)
    }

    pub fn validate_name(name: &str) -> Result<(), String> {
        let is_valid =
            (1..=Self::MAX_NAME).contains(&name.len()) && name.trim_matches('-') == name && is_plain_name(name);
        let advice = format!(
            "Use at most {} lower-case letters, digits and hyphens. Do not start or end with a hyphen.",
            Self::MAX_NAME
        );
        if is_valid { Ok(()) } else { Err(format!("\"{}\" is not a valid schedule name. {advice}", printable(name))) }
    }

    /// The prefix of the schedule's archive names. Neither part can contain a dot, so every schedule's prefix is
    /// unique.
    pub fn series(&self) -> String {
        format!("{}.{}", self.namespace, self.name)
    }

    /// The reverse of [`Self::series`].
    pub fn of_series(series: &str) -> Self {
        let (namespace, name) = series.split_once('.').unwrap_or_default();
        Self::new(namespace, name)
    }

    /// The schedule that backs up the PVC `claim` for this schedule's selector. Its name is part of its archives' names,
    /// so it depends on nothing but the two names. The hash keeps names apart that read the same once they are joined.
    pub fn child(&self, claim: &str) -> Self {
        let (parent, hash) = (&self.name, sha256(&format!("{}/{claim}", self.name)));
        let readable = format!("{parent:.16}-{}", claim.replace('.', "-"));
        let alias = Alias(Some(format!("{parent}/{claim}")));
        Self { alias, ..Self::new(&self.namespace, &format!("{readable:.39}-{hash:.12}")) }
    }

    /// The name of the CronJob for drills. It has the same limit as the schedule's own name.
    pub fn drill(&self) -> String {
        let name = format!("{}-borg-drill", self.name);
        if name.len() <= Self::MAX_NAME { name } else { format!("{name:.32}-{:.8}-borg-drill", sha256(&self.name)) }
    }

    /// The name of the Secret that holds the schedule's ssh key.
    pub fn access_secret(&self) -> String {
        format!("{}-borg-ssh", self.name)
    }

    /// The name of the PVC for borg's cache, and of the Job that prepares it.
    pub fn cache(&self) -> String {
        format!("{}-borg-cache", self.name)
    }
}

/// The PVC that a restore of `name` creates, unless it is given another.
pub fn restored_claim(name: &str) -> String {
    match format!("{name}-restored") {
        whole if whole.len() <= 253 => whole,
        _ => format!("{}-{:.8}-restored", format!("{name:.235}").trim_end_matches(['.', '-']), sha256(name)),
    }
}

impl fmt::Display for ScheduleId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn a_childs_name_never_changes() {
        assert_eq!(ScheduleId::new("shop", "all").child("db-data").series(), "shop.all-db-data-62db2b45ab35");
    }

    #[test]
    fn derived_names_are_valid_and_distinct_for_any_legal_names() {
        let (long, longer) = ("a".repeat(51), "a".repeat(252));
        let parents = ["a", "a-b", &format!("{long}1"), &format!("{long}2")].map(|name| ScheduleId::new("shop", name));
        let claims = ["c", "b-c", "b.c", &format!("{longer}1"), &format!("{longer}2")];
        let children = parents.iter().flat_map(|parent| claims.map(|claim| parent.child(claim).name));
        let names: BTreeSet<String> = children.chain(parents.iter().map(ScheduleId::drill)).collect();
        assert_eq!(names.len(), parents.len() * (claims.len() + 1));
        assert_eq!(names.iter().find_map(|name| ScheduleId::validate_name(name).err()), None);
    }

    #[test]
    fn a_child_is_known_by_its_parent_and_its_pvc() {
        let child = ScheduleId::parse("shop", "all/data");
        assert_eq!((child.name.as_str(), child.known_as()), ("all-data-30a8b3b79cc4", "all/data"));
        let stored = ScheduleId::new("shop", &child.name);
        assert_eq!(stored, child);
        assert_eq!(
            stored.clone().also_known_as(Some("all/data")).command("run", ""),
            "`kubectl borg schedule run all/data -n shop`"
        );
        assert_eq!(stored.also_known_as(Some("all/other")).known_as(), child.name);
    }
}
