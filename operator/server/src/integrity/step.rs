//! The transitions.

use borg_contract::upkeep::outcome::Fault;
use jiff::Timestamp;

use super::{
    files,
    observation::{Observation, Sign},
    state::{Archives, Check, Index, Loss, State, Watch},
};

pub fn step(state: State, observation: &Observation<'_>, now: Timestamp) -> State {
    let (mut watch, mut loss) = match (state, observation) {
        (State::Empty, Observation::Files { is_from_a_client: true, .. }) => {
            (Watch::begin(Archives::Watched, now), Loss::default())
        }
        (
            State::Empty,
            Observation::Files { .. }
            | Observation::NoCommit { index: Some(_) }
            | Observation::NoConfig
            | Observation::Arrived { .. },
        ) => (Watch::begin(Archives::Unchecked, now), Loss::default()),
        (State::Empty, _) => return State::Empty,
        (State::Sound(watch), _) => (watch, Loss::default()),
        (State::Suspect(watch, time), _) => (watch, Loss { suspected_at: Some(time), ..Loss::default() }),
        (State::Damaged(watch, loss), _) => (watch, *loss),
    };
    apply(&mut watch, &mut loss, observation, now);

    let is_made_up = loss.segments.as_ref().is_some_and(|bad| bad.look_whole() && bad.check == Check::NotNeeded);
    if is_made_up && watch.index != Index::Wrong {
        loss.segments = None;
        watch.passed_at = loss.suspected_at.is_none().then_some(now);
    }
    State::of(watch, loss)
}

fn apply(watch: &mut Watch, loss: &mut Loss, observation: &Observation<'_>, now: Timestamp) {
    match *observation {
        Observation::Files { files, ref recorded, .. } => {
            (loss.repository, loss.config) = (None, None);
            files::compare(watch, loss, files, recorded.as_ref(), now);
        }
        Observation::NoCommit { index } => {
            (loss.repository, loss.config) = (None, None);
            let indexed = if loss.commit.is_none() { index } else { None };
            if let Some(number) = watch.last.as_ref().map(|last| last.number).or(indexed) {
                files::lose_commit(watch, loss, number, None, now);
            }
        }
        Observation::NoConfig => loss.config = loss.config.or(Some(now)),
        Observation::NoSegments => {
            let has_had_a_commit = watch.last.is_some() || loss.commit.is_some();
            (loss.repository, loss.config) = (loss.repository.or(has_had_a_commit.then_some(now)), None);
        }

        // That is known already, and repairing the archives meets it again and again.
        Observation::Met(Sign::LostChunk) if watch.archives == Archives::Lacking => {}
        Observation::Met(sign) => {
            // A segment that is known to be lost explains a lost chunk, and may still be put back.
            if sign == Sign::LostChunk && loss.segments.is_none() && loss.commit.is_none() {
                watch.lose_data(now);
            }
            (watch.passed_at, loss.suspected_at) = (None, Some(now));
        }
        Observation::Faults(faults) => files::name(loss, faults, now),
        Observation::FaultInVerify { segment, fault, started_at } => {
            let suspected_at = loss.suspected_at.or(Some(started_at));
            loss.suspect_segments(now).named.insert(segment, fault);
            loss.suspected_at = suspected_at;
        }
        Observation::Verified { started_at, intact, is_index_damaged } => {
            if let Some(bad) = &mut loss.segments {
                let count = bad.named.len();
                // A segment that is cut between two entries passes its CRCs.
                bad.named.retain(|number, fault| *fault == Fault::Truncated || !intact.contains(number));
                // Nobody knows where these have come from.
                if bad.named.len() < count {
                    bad.check = Check::Due;
                }
            }
            if is_index_damaged {
                watch.index = Index::Wrong;
            }
            loss.suspected_at.take_if(|time| *time <= started_at);
            watch.read_at = Some(now);
            watch.passed_at = (loss.suspected_at.is_none() && watch.index != Index::Wrong).then_some(now);
        }
        Observation::CheckPassed => {
            // Borg's check passes as soon as the index has forgotten what is lost. The sizes still show it. It does not
            // look at the segments of a lost commit, which may yet be put back.
            if let Some(bad) = loss.segments.take_if(|_| loss.commit.is_none()).filter(|bad| !bad.has_every_byte()) {
                watch.last.iter_mut().for_each(|last| last.extent = last.extent - bad.shortfall.unwrap_or_default());
                watch.lose_data(now);
            }
            (watch.read_at, watch.passed_at, watch.index) = (Some(now), Some(now), Index::Usable);
            loss.suspected_at = None;
        }
        Observation::CheckFailed => loss.suspect_segments(now).check = Check::Failed,

        Observation::PutBack(number) => {
            if let Some(bad) = &mut loss.segments {
                // Borg may have built its index from the shortened segment, and nothing in the index shows that.
                if bad.named.remove(&number) == Some(Fault::Truncated) {
                    watch.index = Index::Wrong;
                }
                if bad.check == Check::Failed {
                    bad.check = Check::Due;
                }
            }
        }
        Observation::IndexOutdated => (watch.index, watch.passed_at) = (Index::Wrong, None),
        Observation::Salvaging => watch.lose_data(now),
        Observation::CommitGivenUp => {
            if loss.commit.take().is_some() {
                watch.whole_since = now;
            }
        }
        Observation::ArchivesProven => {
            let is_in_doubt = matches!(watch.archives, Archives::Unchecked | Archives::Lacking);
            let has_its_files = loss.segments.is_none() && loss.commit.is_none();
            if let Some(last) = watch.last.as_ref()
                && is_in_doubt
                && has_its_files
            {
                let was_lacking = watch.archives == Archives::Lacking;
                watch.archives = Archives::Proven { transaction: last.number, was_lacking };
            }
        }
        Observation::RolledBack { ref to, is_as_recorded } => {
            match watch.archives {
                _ if !is_as_recorded => watch.lose_data(now),
                Archives::Proven { transaction, was_lacking: true } if to.number < transaction => watch.lose_data(now),
                Archives::Proven { transaction, .. } if to.number < transaction => watch.lose_sight(),
                _ => {}
            }
            // Every damaged segment is a later one, or the rollback would have been refused.
            if loss.segments.take().is_some() {
                watch.whole_since = now;
            }
            (watch.last, watch.index) = (Some(to.clone()), Index::Missing);
        }
        Observation::Arrived { has_lost_data } => {
            if has_lost_data {
                watch.lose_data(now);
            }
            loss.segments.iter_mut().for_each(|bad| bad.has_lost_the_index = true);
            // Nothing has checked the new volume yet.
            watch.passed_at = None;
        }
    }
}
