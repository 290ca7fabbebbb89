//! One request in borg's protocol, as far as the server has to understand it.
//!
//! A map can have a key twice, and borg takes the last. So whatever any of them says counts.

use std::time::Duration;

use borg_storage::format::manifest::MANIFEST_ID;
use rmpv::Value;

use crate::access::queue::Need;

pub struct Request(pub Value);

impl Request {
    pub fn calls(&self, method: &str) -> bool {
        // The oldest clients send (version, number, method, arguments).
        let by_position = self.0.as_array().and_then(|parts| parts.get(2));
        by_position.into_iter().chain(values(&self.0, "m")).any(|name| name.as_slice() == Some(method.as_bytes()))
    }

    fn arguments(&self, name: &str, position: usize) -> impl Iterator<Item = &Value> {
        let by_position = self.0.as_array().and_then(|parts| parts.get(3)?.as_array()?.get(position));
        by_position.into_iter().chain(values(&self.0, "a").flat_map(move |named| values(named, name)))
    }

    pub fn stores_data(&self) -> bool {
        let mut ids = self.arguments("id", 0).peekable();
        self.calls("put") && (ids.peek().is_none() || ids.any(|id| id.as_slice() != Some(&MANIFEST_ID)))
    }

    pub fn compacts(&self) -> bool {
        self.calls("commit") && self.arguments("compact", 1).any(|value| *value == true.into())
    }

    /// The threshold of the compaction that borg may do for this request, in percent. A commit compacts unless it says
    /// otherwise, and so does a repair.
    pub fn compaction_threshold(&self) -> Option<u8> {
        let compacts = self.calls("commit") && self.arguments("compact", 1).last() != Some(&false.into());
        let repairs = self.calls("check") && self.arguments("repair", 0).any(|value| *value == true.into());
        let share = if compacts { self.arguments("threshold", 2).last().and_then(Value::as_f64) } else { None };
        (compacts || repairs).then(|| (share.unwrap_or_default() * 100.0) as u8)
    }

    /// Borg also takes a map or a text for the list of arguments, so only what is plainly harmless counts as that.
    pub fn may_create(&self) -> bool {
        let is_plain = self.0.is_map() || self.0.as_array().and_then(|parts| parts.get(3)).is_some_and(Value::is_array);
        self.calls("open") && (!is_plain || self.arguments("create", 1).any(|value| *value != false.into()))
    }

    /// The lock that an `open` asks for. The oldest clients leave it open, and take the exclusive one when they write.
    pub fn need(&self) -> Need {
        let is_off = |name, position| self.arguments(name, position).last() == Some(&false.into());
        match (is_off("lock", 3), is_off("exclusive", 4)) {
            (true, _) => Need::NoLock,
            (_, true) => Need::Read,
            _ => Need::Write,
        }
    }

    /// `None` if an `open` waits without a limit.
    pub fn lock_wait(&self) -> Option<Duration> {
        Duration::try_from_secs_f64(self.arguments("lock_wait", 2).last()?.as_f64()?).ok()
    }

    /// The bytes of this request with another value for one of its arguments.
    pub fn with(mut self, name: &str, new: impl Into<Value>) -> std::io::Result<Vec<u8>> {
        let (arguments, new) = (values_mut(&mut self.0, "a"), new.into());
        arguments.flat_map(|named| values_mut(named, name)).for_each(|value| value.clone_from(&new));
        let mut bytes = Vec::new();
        rmpv::encode::write_value(&mut bytes, &self.0)?;
        Ok(bytes)
    }
}

pub fn values<'a>(map: &'a Value, name: &str) -> impl Iterator<Item = &'a Value> {
    let pairs = map.as_map().into_iter().flatten();
    pairs.filter(move |(key, _)| key.as_slice() == Some(name.as_bytes())).map(|(_, value)| value)
}

fn values_mut<'a>(map: &'a mut Value, name: &str) -> impl Iterator<Item = &'a mut Value> {
    let pairs = if let Value::Map(pairs) = map { pairs.as_mut_slice() } else { &mut [] };
    pairs.iter_mut().filter(move |(key, _)| key.as_slice() == Some(name.as_bytes())).map(|(_, value)| value)
}
