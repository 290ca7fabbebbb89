//! The version gate: the only code that knows what an older server lacks.
//!
//! The first server did nothing but serve Borg and maintain on request. It states the version 0.1.0, as its successor
//! does, so the two are told apart by what they report.

use serde::{Deserialize, Serialize};

use crate::{
    integrity::Integrity, offsite::OffsiteStatus, problem::Problem, reason::Reason, safeguards::SafeguardStatus,
    server::ServerStatus, upkeep::task::Task,
};

/// What a server says about the care that it takes of its repository. It can be read only through [`Self::gate`].
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct ReportedCare {
    #[serde(skip_serializing_if = "Option::is_none")]
    integrity: Option<Integrity>,
    #[serde(skip_serializing_if = "Option::is_none")]
    offsite: Option<OffsiteStatus>,
    #[serde(skip_serializing_if = "Option::is_none")]
    safeguards: Option<SafeguardStatus>,
}

#[derive(Clone, Copy, Debug)]
pub struct Care<'a> {
    pub integrity: &'a Integrity,
    pub offsite: &'a OffsiteStatus,
    pub safeguards: &'a SafeguardStatus,
}

impl ReportedCare {
    pub fn new(integrity: Integrity, offsite: OffsiteStatus, safeguards: SafeguardStatus) -> Self {
        Self { integrity: Some(integrity), offsite: Some(offsite), safeguards: Some(safeguards) }
    }

    /// Fails if the server is too old for anything but serving Borg clients.
    pub fn gate(&self) -> Result<Care<'_>, Problem> {
        match self {
            Self { integrity: Some(integrity), offsite: Some(offsite), safeguards: Some(safeguards) } => {
                Ok(Care { integrity, offsite, safeguards })
            }
            _ => Err(too_old()),
        }
    }
}

impl ServerStatus {
    /// Fails if the server is too old for `task`.
    pub fn gate_for(&self, task: Task) -> Result<(), Problem> {
        self.care.gate()?;
        if self.version == "0.1.0" && matches!(task, Task::ReportDamage | Task::Check { archives_checked: true, .. }) {
            let finding = "The server's image is too old to keep track of whether the archives are whole.";
            return Err(Problem { finding: finding.to_owned(), ..too_old() });
        }
        Ok(())
    }
}

/// What the gate says of a server that is too old, for those who only remember that it was.
pub fn too_old() -> Problem {
    let finding = "The server's image is too old for an undo window, an off-site copy, maintenance or finding damage. It \
        only serves Borg clients. Unless spec.image is set, it restarts with the default image once no client is connected.";
    Problem::new(Reason::ServerTooOld, finding).remedy("To use the default image", &[("set", "--unset image")])
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use crate::{reason::Reason, server::ServerStatus, upkeep::task::Task};

    fn refusal(status: Value) -> Option<Reason> {
        from_value::<ServerStatus>(status).unwrap().care.gate().err().map(|problem| problem.reason)
    }

    #[test]
    fn of_the_two_servers_of_0_1_0_only_the_first_is_too_old() {
        assert_eq!(refusal(json!({"version": "0.1.0", "sessions": 1})), Some(Reason::ServerTooOld));
        assert_eq!(refusal(json!({"version": "0.1.0", "integrity": {}})), Some(Reason::ServerTooOld));
        assert_eq!(refusal(json!({"version": "0.1.0", "integrity": {}, "offsite": {}, "safeguards": {}})), None);
    }

    #[test]
    fn the_second_server_of_0_1_0_is_too_old_only_to_record_a_check_of_the_archives() {
        let is_able = |version: &str, archives_checked| {
            let status = json!({"version": version, "integrity": {}, "offsite": {}, "safeguards": {}});
            let task = Task::Check { put_back: false, accept_loss: false, archives_checked };
            from_value::<ServerStatus>(status).unwrap().gate_for(task).is_ok()
        };
        assert_eq!([is_able("0.1.0", false), is_able("0.1.0", true), is_able("0.2.0", true)], [true, false, true]);
    }

    #[test]
    fn a_report_that_cannot_be_read_is_not_taken_for_an_old_server() {
        let status = json!({"integrity": {}, "offsite": {}, "safeguards": {"obstacle": {"reason": "FromTheFuture"}}});
        assert!(from_value::<ServerStatus>(status).is_err());
    }

    #[test]
    fn the_status_of_an_old_server_shows_no_safeguard() {
        let shown = json!(from_value::<ServerStatus>(json!({"version": "0.1.0"})).unwrap());
        assert!(["integrity", "offsite", "safeguards"].iter().all(|name| shown.get(name).is_none()), "{shown}");
    }
}
