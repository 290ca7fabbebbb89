//! A part of a resource that may be malformed.

use serde::{Deserialize, Deserializer, Serialize, de::DeserializeOwned};
use serde_json::Value;

/// A value, or the JSON that failed to be one.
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
