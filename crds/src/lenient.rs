//! A wrapper for a spec or status that may be malformed.

use serde::{Deserialize, Deserializer, Serialize, de::DeserializeOwned};
use serde_json::Value;

/// A parsed value, or the original JSON and the reason why it could not be parsed.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Lenient<T> {
    Valid(T),
    Malformed {
        #[serde(flatten)]
        json: Value,
        #[serde(skip)]
        error: String,
    },
}

impl<'de, T: DeserializeOwned> Deserialize<'de> for Lenient<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let json = Value::deserialize(deserializer)?;
        Ok(T::deserialize(&json).map_or_else(|error| Self::Malformed { error: error.to_string(), json }, Self::Valid))
    }
}

impl<T> Lenient<T> {
    pub fn valid(&self) -> Result<&T, String> {
        match self {
            Self::Valid(value) => Ok(value),
            Self::Malformed { error, .. } => Err(error.clone()),
        }
    }
}
