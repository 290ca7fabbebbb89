//! Trouble as a value. Whoever finds it does not know how its reader reaches the repository, so a remedy's commands have
//! no name, namespace or context. Whoever shows it to a person adds those, through [`Problem::render`].

use serde::{Deserialize, Serialize};

use crate::reason::Reason;

/// Spells out a plugin command for one repository, given the words between `kubectl borg` and the repository's name.
pub type Spell<'a> = &'a dyn Fn(&str) -> String;

/// As an error, it displays only its finding.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize, thiserror::Error)]
#[error("{finding}")]
#[serde(from = "Sent")]
pub struct Problem {
    pub reason: Reason,
    /// What is wrong, as sentences.
    pub finding: String,
    pub remedies: Vec<Remedy>,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Remedy {
    /// The words before ", run", such as "To make room". Empty if there is nothing to explain.
    pub purpose: String,
    /// To be run in this order.
    pub commands: Vec<Command>,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Command {
    pub verb: String,
    /// What follows the repository's name.
    pub arguments: String,
}

/// A finding without a reason or a remedy may be sent as its bare text.
#[derive(Deserialize)]
#[serde(untagged)]
enum Sent {
    Whole { reason: Reason, finding: String, remedies: Vec<Remedy> },
    Finding(String),
}

impl From<Sent> for Problem {
    fn from(sent: Sent) -> Self {
        match sent {
            Sent::Whole { reason, finding, remedies } => Self { reason, finding, remedies },
            Sent::Finding(finding) => Self::new(Reason::Failed, finding),
        }
    }
}

impl Problem {
    pub fn new(reason: Reason, finding: impl Into<String>) -> Self {
        Self { reason, finding: finding.into(), remedies: Vec::new() }
    }

    /// The error's whole chain of causes, with the reason and the remedies of the problem in it, if there is one.
    pub fn of(error: &anyhow::Error) -> Self {
        Self { finding: format!("{error:#}"), ..error.downcast_ref().cloned().unwrap_or_default() }
    }

    /// Each command is a verb and its arguments.
    #[must_use]
    pub fn remedy(mut self, purpose: impl Into<String>, commands: &[(&str, &str)]) -> Self {
        let command = |&(verb, arguments): &(&str, &str)| Command { verb: verb.into(), arguments: arguments.into() };
        self.remedies.push(Remedy { purpose: purpose.into(), commands: commands.iter().map(command).collect() });
        self
    }

    /// The finding, and then each remedy as a sentence with commands to paste.
    pub fn render(&self, spell: Spell<'_>) -> String {
        if self.remedies.is_empty() {
            return self.finding.clone();
        }
        let paste =
            |Command { verb, arguments }: &Command| format!("`{}`", [&*spell(verb), arguments].join(" ").trim_end());
        let advise = |Remedy { purpose, commands }: &Remedy| {
            let commands = commands.iter().map(paste).collect::<Vec<_>>().join(" and then ");
            if purpose.is_empty() { format!(" Run {commands}.") } else { format!(" {purpose}, run {commands}.") }
        };
        format!("{}.{}", self.finding.trim_end_matches('.'), self.remedies.iter().map(advise).collect::<String>())
    }

    pub fn verdict(&self, spell: Spell<'_>) -> Verdict {
        Verdict::new(false, self.reason, self.render(spell))
    }
}

/// The value of a condition. `holds` is `None` while that is unknown and nothing is wrong.
#[derive(Clone, Debug, PartialEq)]
pub struct Verdict {
    pub holds: Option<bool>,
    pub reason: Reason,
    pub message: String,
}

impl Verdict {
    pub(crate) fn new(holds: impl Into<Option<bool>>, reason: Reason, message: impl Into<String>) -> Self {
        Self { holds: holds.into(), reason, message: message.into() }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    fn damage() -> Problem {
        Problem::new(Reason::CommitLost, "A commit is lost.")
            .remedy("", &[("repair", "")])
            .remedy("To go on", &[("check", "--accept-loss"), ("connect", "-- borg list")])
    }

    #[test]
    fn the_reader_decides_how_each_command_reaches_the_repository() {
        assert_eq!(
            damage().render(&|verb| format!("borg {verb} photos --context b")),
            "A commit is lost. Run `borg repair photos --context b`. To go on, run `borg check photos --context b \
             --accept-loss` and then `borg connect photos --context b -- borg list`."
        );
    }

    #[test]
    fn a_problem_keeps_its_remedies_inside_an_error_and_on_the_wire() {
        let found = Problem::of(&anyhow::Error::new(damage()).context("cannot check"));
        assert_eq!(found, Problem { finding: "cannot check: A commit is lost.".to_owned(), ..damage() });
        assert_eq!(from_value::<Problem>(json!(found)).unwrap(), found);
    }

    #[test]
    fn a_bare_finding_or_an_unknown_reason_is_still_a_problem() {
        for sent in [json!("It broke."), json!({"reason": "FromTheFuture", "finding": "It broke.", "remedies": []})] {
            assert_eq!(from_value::<Problem>(sent).unwrap(), Problem::new(Reason::Failed, "It broke."));
        }
    }
}
