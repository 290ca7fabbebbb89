//! One request in borg's protocol, as far as the server has to understand it.
//!
//! A map can have a key twice, and borg takes the last. So whatever any of them says counts.

use borg_storage::format::manifest::MANIFEST_ID;
use rmpv::Value;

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

    /// Borg also takes a map or a text for the list of arguments, so only what is plainly harmless counts as that.
    pub fn may_create(&self) -> bool {
        let is_plain = self.0.is_map() || self.0.as_array().and_then(|parts| parts.get(3)).is_some_and(Value::is_array);
        self.calls("open") && (!is_plain || self.arguments("create", 1).any(|value| *value != false.into()))
    }
}

fn values<'a>(map: &'a Value, name: &str) -> impl Iterator<Item = &'a Value> {
    let pairs = map.as_map().into_iter().flatten();
    pairs.filter(move |(key, _)| key.as_slice() == Some(name.as_bytes())).map(|(_, value)| value)
}
