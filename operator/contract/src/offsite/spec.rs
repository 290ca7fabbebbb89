//! `spec.offsite`. The comments on fields become the descriptions in the CRD.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::values::{
    bucket::{ENDPOINT_PATTERN, MAX_URL_LENGTH},
    period::Period,
    size::Size,
};

const NAME_PATTERN: &str = "^[a-z0-9][-.a-z0-9]*$";

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct OffsiteSpec {
    /// The bucket and the prefix, as s3://BUCKET/PREFIX. Each repository needs a prefix of its own.
    pub url: String,

    /// The address of the S3 server, such as https://s3.example. Defaults to Amazon S3.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub endpoint: Option<String>,

    /// The bucket's region. Defaults to us-east-1, or to the one that a server at another endpoint asks for.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = "^[-a-zA-Z0-9]+$"), length(max = 63))]
    pub region: Option<String>,

    /// The Secret with the keys AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and optionally AWS_SESSION_TOKEN.
    /// Its values can be changed without a restart.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub credentials_secret_ref: Option<SecretName>,

    /// A ServiceAccount that is linked to a role in AWS, to use in place of credentialsSecretRef.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = NAME_PATTERN), length(max = 253))]
    pub service_account_name: Option<String>,

    /// The endpoint's certificate or that of its authority, if no public authority has signed it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ca_secret_ref: Option<AuthoritySecretKey>,

    /// An HTTP proxy that leads to the endpoint, such as http://proxy.example:3128. If it asks for a login, the Secret
    /// with the credentials has USER:PASSWORD under the key PROXY_USER.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = ENDPOINT_PATTERN), length(max = MAX_URL_LENGTH))]
    pub proxy: Option<String>,
    /// The most bytes to transfer in a second, such as 10Mi. By default there is no limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bandwidth_limit: Option<String>,

    /// How long a checkpoint is kept after the next one was made. Defaults to 30d, or to that of a restored
    /// repository's original. The newest always stays.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keep: Option<Period>,

    /// None, Governance or Compliance: the S3 Object Lock on everything that a kept checkpoint needs.
    /// A new copy gets Governance where the bucket and the credentials can lock, and a restored one gets its original's lock.
    /// Nobody can remove a Compliance lock, not even the bucket's owner.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lock: Option<ObjectLock>,

    /// The condition Offsite becomes false when a change has not been copied for this long. Defaults to 24h.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_lag: Option<Period>,

    /// With IfEmpty, a new and empty volume fills itself from the bucket before any client is served.
    /// Only does the same, and never writes to the bucket. With Never, the default, a new volume beside checkpoints serves no client.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restore: Option<RestorePolicy>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct SecretName {
    /// The name of a Secret in the repository's namespace.
    #[schemars(regex(pattern = NAME_PATTERN), length(max = 253))]
    pub name: String,
}

#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct AuthoritySecretKey {
    /// The name of a Secret in the repository's namespace.
    #[schemars(regex(pattern = NAME_PATTERN), length(max = 253))]
    pub name: String,

    /// The key in the Secret that holds the certificate, in PEM format. Defaults to `ca.crt`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = "^[-._a-zA-Z0-9]+$"), length(max = 253))]
    pub key: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
pub enum ObjectLock {
    #[default]
    None,
    Governance,
    Compliance,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
pub enum RestorePolicy {
    Never,
    IfEmpty,
    Only,
}

impl AuthoritySecretKey {
    pub fn key(&self) -> &str {
        self.key.as_deref().unwrap_or("ca.crt")
    }
}

impl OffsiteSpec {
    /// Below this, a server would close a connection as idle.
    pub const MIN_BANDWIDTH: Size = Size(64 << 10);

    pub fn keep(&self) -> Period {
        self.keep.clone().unwrap_or_else(Period::default_grace)
    }

    pub fn lock(&self) -> ObjectLock {
        self.lock.unwrap_or_default()
    }

    /// `None` if the copy may lag for any time.
    pub fn max_lag(&self) -> Option<Duration> {
        self.max_lag.as_ref().map_or(Some(Duration::from_hours(24)), Period::length)
    }

    pub fn restores(&self) -> bool {
        matches!(self.restore, Some(RestorePolicy::IfEmpty | RestorePolicy::Only))
    }

    pub fn copies(&self) -> bool {
        self.restore != Some(RestorePolicy::Only)
    }

    /// The command that lists the checkpoints.
    pub fn list_command(&self) -> String {
        let flag = |name: &str, value: &Option<String>| {
            value.as_ref().map(|value| format!(" --{name} {value}")).unwrap_or_default()
        };
        format!(
            "kubectl borg offsite list {}{}{}",
            self.url,
            flag("endpoint", &self.endpoint),
            flag("region", &self.region)
        )
    }

    /// The settings that only a new pod can get. A copier that was started with others waits for the restart.
    pub fn access(&self) -> String {
        let secret = self.credentials_secret_ref.as_ref().map(|secret| format!("secret={}", secret.name));
        let account = self.service_account_name.as_ref().map(|name| format!("account={name}"));
        let authority = self.ca_secret_ref.as_ref().map(|secret| format!("authority={}/{}", secret.name, secret.key()));
        [secret, account, authority].into_iter().flatten().collect::<Vec<_>>().join(",")
    }
}
