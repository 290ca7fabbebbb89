//! Chooses the checkpoint to restore. Where that would be a guess, it leaves the choice to the user.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::{Catalog, Listed};
use crate::checkpoint::{Checkpoint, Position};

#[derive(Clone, Debug, PartialEq)]
pub enum Choice {
    Newest,
    /// What would have been the newest at that time. Anything that was stored later is ignored.
    At(Timestamp),
    Id(String),
}

/// Why no checkpoint was chosen, as sentences.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct NoChoice(pub String);

impl Catalog {
    pub fn choose(&self, choice: &Choice) -> Result<&Listed, NoChoice> {
        let is_in_time = |time: Timestamp| !matches!(choice, Choice::At(last) if time.as_second() > last.as_second());
        let readable = self.checkpoints.iter().map(|listed| listed.time).rfind(|time| is_in_time(*time));
        let is_meant = |(own, time): &&(String, Timestamp)| match choice {
            Choice::Id(id) => own == id,
            _ => is_in_time(*time) && Some(*time) > readable,
        };
        if let Some((id, time)) = self.archived.iter().rfind(is_meant) {
            return Err(NoChoice(format!(
                "The checkpoint {id} from {time:.0} is in an archive storage class. Have the provider restore the objects under the prefix."
            )));
        }
        if let Choice::Id(id) = choice {
            let listed = self.checkpoints.iter().find(|listed| listed.id == *id);
            return listed.ok_or_else(|| NoChoice(format!("There is no checkpoint {id}.")));
        }
        if let Some((time, finding)) = self.tampering.first().filter(|(time, _)| is_in_time(*time)) {
            return Err(NoChoice(format!("The bucket was changed by someone else, first at {time:.0}: {finding}")));
        }
        let candidates: Vec<&Listed> = self.checkpoints.iter().filter(|listed| is_in_time(listed.time)).collect();
        let mut newest_of_volume = BTreeMap::<&str, &Listed>::new();
        for listed in candidates.iter().filter(|listed| listed.checkpoint.complete) {
            let Position { volume, sequence, .. } = &listed.checkpoint.position;
            if let Some(earlier) = newest_of_volume.insert(volume, listed)
                && earlier.checkpoint.position.sequence >= *sequence
            {
                return Err(conflict(earlier, listed));
            }
        }
        let mut tips: Vec<&Listed> = newest_of_volume.into_values().collect();
        tips.sort_by_key(|tip| std::cmp::Reverse(tip.time));
        // The newest must have everything that the others have. One that was restored from an earlier state does not.
        if let Some(newest) = tips.first() {
            let uncovered = tips.iter().find(|other| !covers(&newest.checkpoint, &other.checkpoint));
            return uncovered.map_or(Ok(newest), |other| Err(conflict(other, newest)));
        }
        Err(match self.checkpoints.first() {
            _ if !candidates.is_empty() => NoChoice("Every checkpoint is of a damaged repository.".to_owned()),
            Some(first) => NoChoice(format!("No checkpoint is that old. The oldest is from {:.0}.", first.time)),
            None => NoChoice(
                self.first_object().map_or("There is no checkpoint: the prefix is empty.".to_owned(), |name| {
                    format!("There is no checkpoint, but there are other objects, such as {name}.")
                }),
            ),
        })
    }
}

fn conflict(one: &Listed, other: &Listed) -> NoChoice {
    let describe = |listed: &Listed| format!("{} from {:.0}", listed.id, listed.time);
    NoChoice(format!(
        "The checkpoints {} and {} belong to different histories, so each may have backups that the other lacks.",
        describe(one),
        describe(other)
    ))
}

/// Whether `one` is the same state as `other`, or has grown out of it.
pub(super) fn covers(one: &Checkpoint, other: &Checkpoint) -> bool {
    let (ours, theirs) = (history(one), history(other));
    let reaches = |last: &Position| ours.iter().any(|own| own.volume == last.volume && own.sequence >= last.sequence);
    one.repository_id == other.repository_id
        && (one.position.digest == other.position.digest || theirs.last().is_some_and(reaches))
}

/// A restored copy that no client has written to has no history of its own.
fn history(checkpoint: &Checkpoint) -> Vec<Position> {
    let mut lineage = checkpoint.lineage();
    while let [.., parent, child] = lineage.as_slice()
        && parent.digest == child.digest
    {
        lineage.pop();
    }
    lineage
}

#[cfg(test)]
mod tests {
    use super::*;

    fn position(text: &str) -> Position {
        let (id, digest) = text.split_once('=').unwrap_or((text, text));
        Position { volume: id[..1].to_owned(), sequence: id[1..].parse().unwrap(), digest: digest.to_owned() }
    }

    /// `b1=a2<a2` is the first checkpoint of the volume b, which was restored from a2 and still has its data. A `!`
    /// marks one that is incomplete. They are stored one second apart.
    fn catalog(checkpoints: &str) -> Catalog {
        let listed = |(second, text): (usize, &str)| {
            let mut lineage = text.trim_end_matches('!').split('<').map(position);
            let (position, ancestors) = (lineage.next().unwrap(), lineage.collect());
            let id = format!("{}{}", position.volume, position.sequence);
            let checkpoint =
                Checkpoint { position, ancestors, complete: !text.ends_with('!'), ..Checkpoint::default() };
            Listed { id, time: Timestamp::from_second(second as i64).unwrap(), checkpoint }
        };
        Catalog { checkpoints: checkpoints.split_whitespace().enumerate().map(listed).collect(), ..Catalog::default() }
    }

    #[test]
    fn the_newest_is_chosen_only_if_it_has_everything_that_the_other_volumes_have() {
        for (checkpoints, expected) in [
            ("a1 a2", Some("a2")),
            ("a1 a2 a3!", Some("a2")),
            ("a1 a2 b1<a2 b2<a2", Some("b2")),
            ("a1 b1<a1 c1<a1<b1", Some("c1")),
            ("a1 a2 b1=a1<a1", None),
            ("a1 b1=a1<a1 a2", Some("a2")),
            ("a1 b1=a1<a1", Some("b1")),
            ("a1 a2 b1<a1", None),
            ("a1 b1<a1 a2", None),
            ("a1 b1", None),
            ("a1 a2 a2=x", None),
            ("a1 a3 a2", None),
            ("a1!", None),
            ("", None),
        ] {
            let catalog = catalog(checkpoints);
            assert_eq!(
                catalog.choose(&Choice::Newest).ok().map(|listed| listed.id.as_str()),
                expected,
                "{checkpoints}"
            );
        }
    }

    #[test]
    fn a_time_or_an_id_gets_past_tampering_and_conflicts() {
        let mut catalog = catalog("a1 a2 b1 a3!");
        let second = |second| Timestamp::from_second(second).unwrap();
        catalog.tampering.push((second(2), "Something happened.".to_owned()));
        let chosen = |choice| catalog.choose(&choice).map(|listed| listed.id.as_str()).map_err(|refusal| refusal.0);
        assert!(chosen(Choice::Newest).unwrap_err().contains("changed by someone else"));
        assert_eq!(chosen(Choice::At(second(1))), Ok("a2"));
        assert_eq!(chosen(Choice::Id("a3".to_owned())), Ok("a3"));
        assert!(chosen(Choice::At(second(-1))).unwrap_err().contains("The oldest is from"));
    }
}
