//! Admission policies that imitate what another cluster does to pods or to role bindings.

use crate::{Sandbox, project_file};

/// The policies are named after the test's namespace, and are deleted when this is dropped.
pub struct Admission<'a>(&'a Sandbox);

impl Sandbox {
    /// Creates the policies in `tests/e2e/admission/NAME.yaml`. They take a moment to come into force.
    pub fn admit_with(&self, name: &str, replacements: &[(&str, &str)]) -> Admission<'_> {
        let policies = project_file(&format!("tests/e2e/admission/{name}.yaml")).replace("NAMESPACE", &self.namespace);
        let policies = replacements.iter().fold(policies, |text, (word, value)| text.replace(word, value));
        self.kubectl("create -f -").input(policies).ok();
        Admission(self)
    }
}

impl Drop for Admission<'_> {
    fn drop(&mut self) {
        let kinds =
            ["mutating", "validating"].map(|kind| format!("{kind}admissionpolicy,{kind}admissionpolicybinding"));
        self.0.kubectl("delete --ignore-not-found").arg(kinds.join(",")).arg(&self.0.namespace).output();
    }
}
