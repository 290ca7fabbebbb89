//! Where credentials come from. Each source is one that the user has named, and a cloud's instance metadata service is
//! never asked.

use std::{
    fs,
    path::PathBuf,
    sync::{Mutex, PoisonError},
};

use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use ureq::{Agent, Body, http::Response};

use super::{Address, Error, ErrorKind, route::amazon};

const KEY: &str = "AWS_ACCESS_KEY_ID";
const SECRET: &str = "AWS_SECRET_ACCESS_KEY";
const TOKEN: &str = "AWS_SESSION_TOKEN";
/// Temporary credentials are replaced this long before they expire.
const RENEW_BEFORE: SignedDuration = SignedDuration::from_mins(10);

/// It has no `Debug`, so that it cannot end up in a log.
#[derive(Clone, PartialEq)]
pub struct Credentials {
    pub(super) key: String,
    pub(super) secret: String,
    pub(super) token: Option<String>,
}

impl Credentials {
    /// `variable` looks up `AWS_ACCESS_KEY_ID` and its companions.
    pub fn from_variables(variable: impl Fn(&str) -> Option<String>) -> Option<Self> {
        let value = |name| Some(variable(name)?.trim().to_owned()).filter(|value| !value.is_empty());
        Some(Self { key: value(KEY)?, secret: value(SECRET)?, token: value(TOKEN) })
    }

    /// Some servers quote the access key in their messages.
    pub(super) fn hide_in(&self, error: Error) -> Error {
        let secrets = [Some(&self.key), Some(&self.secret), self.token.as_ref()].into_iter().flatten();
        Error { message: secrets.fold(error.message, |text, secret| text.replace(secret, "[hidden]")), ..error }
    }
}

type Variables = Box<dyn Fn(&str) -> Option<String> + Send + Sync>;

/// Finds credentials through the usual `AWS_*` variables. They are looked up for each request, so they can be rotated.
pub struct Source {
    variable: Variables,
    temporary: Mutex<Option<(Credentials, Timestamp)>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Temporary {
    access_key_id: String,
    secret_access_key: String,
    #[serde(alias = "Token")]
    session_token: String,
    expiration: Timestamp,
}

impl Source {
    pub fn new(variable: impl Fn(&str) -> Option<String> + Send + Sync + 'static) -> Self {
        Self { variable: Box::new(variable), temporary: Mutex::new(None) }
    }

    /// For values that come from a Secret, where any other variable could make us read a file or contact a host.
    pub fn of_keys(value: impl Fn(&str) -> Option<String> + Send + Sync + 'static) -> Self {
        Self::new(move |name| [KEY, SECRET, TOKEN].contains(&name).then(|| value(name))?)
    }

    pub(super) fn get(&self, address: &Address) -> Result<Credentials, Error> {
        if let Some(credentials) = Credentials::from_variables(&self.variable) {
            return Ok(credentials);
        }
        let mut cached = self.temporary.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((credentials, expiry)) = &*cached
            && expiry.duration_since(Timestamp::now()) > RENEW_BEFORE
        {
            return Ok(credentials.clone());
        }
        let Temporary { access_key_id: key, secret_access_key: secret, session_token, expiration } =
            self.ask(address)?;
        let credentials = Credentials { key, secret, token: Some(session_token) };
        *cached = Some((credentials.clone(), expiration));
        Ok(credentials)
    }

    /// A cloud sets these variables in the pods of a ServiceAccount that it has linked to a role.
    fn ask(&self, address: &Address) -> Result<Temporary, Error> {
        let variable = &self.variable;
        if let (Some(role), Some(file)) = (variable("AWS_ROLE_ARN"), variable("AWS_WEB_IDENTITY_TOKEN_FILE")) {
            let service = token_service(variable, address);
            return assume_role(&address.agent_for(&service, None)?, &service, &role, &read_token(file.into())?);
        }
        let Some(service) = variable("AWS_CONTAINER_CREDENTIALS_FULL_URI") else {
            return Err(Error::new(ErrorKind::CredentialsMissing, format!("{KEY} and {SECRET} are not both set.")));
        };
        // This service is on the node, so no proxy leads to it.
        let mut request = borg_network::agent(None, None).get(&service);
        if let Some(file) = variable("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE") {
            request = request.header("authorization", read_token(file.into())?);
        }
        serde_json::from_slice(&body_of(request.call(), &service)?).map_err(|_| unreadable(&service))
    }
}

/// The pod's own region comes first: its network and its role may allow no other.
fn token_service(variable: impl Fn(&str) -> Option<String>, address: &Address) -> String {
    let region = || {
        variable("AWS_REGION")
            .or_else(|| variable("AWS_DEFAULT_REGION"))
            .unwrap_or_else(|| address.first_route().region)
    };
    variable("AWS_ENDPOINT_URL_STS").unwrap_or_else(|| amazon("sts", &region()))
}

fn assume_role(agent: &Agent, service: &str, role: &str, token: &str) -> Result<Temporary, Error> {
    #[derive(Deserialize)]
    struct Document {
        #[serde(rename = "AssumeRoleWithWebIdentityResult")]
        result: Outcome,
    }
    #[derive(Deserialize)]
    struct Outcome {
        #[serde(rename = "Credentials")]
        credentials: Temporary,
    }
    let form = [
        ("Action", "AssumeRoleWithWebIdentity"),
        ("Version", "2011-06-15"),
        ("RoleArn", role),
        ("RoleSessionName", "kubectl-borg"),
        ("WebIdentityToken", token),
    ];
    let body = body_of(agent.post(service).send_form(form), service)?;
    let document: Document = quick_xml::de::from_reader(body.as_slice()).map_err(|_| unreadable(service))?;
    Ok(document.result.credentials)
}

fn read_token(file: PathBuf) -> Result<String, Error> {
    let missing = |error| format!("The identity token {} cannot be read: {error}.", file.display());
    let token = fs::read_to_string(&file).map_err(|error| Error::new(ErrorKind::CredentialsMissing, missing(error)))?;
    Ok(token.trim().to_owned())
}

fn body_of(response: Result<Response<Body>, ureq::Error>, service: &str) -> Result<Vec<u8>, Error> {
    let failed = |error| Error::from_transport(&error, service);
    let mut response = response.map_err(failed)?;
    let body = response.body_mut().read_to_vec().map_err(failed)?;
    if response.status().is_success() { Ok(body) } else { Err(refusal(service, response.status().as_u16(), &body)) }
}

fn refusal(service: &str, status: u16, body: &[u8]) -> Error {
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "PascalCase")]
    struct Document {
        error: Option<Box<Document>>,
        code: String,
    }
    let Document { error, code } = quick_xml::de::from_reader(body).unwrap_or_default();
    let code = error.map_or(code, |inner| inner.code);
    let may_pass =
        matches!(status, 408 | 429 | 500..) || code == "IDPCommunicationError" || code.starts_with("Throttling");
    let detail = if code.is_empty() { code } else { format!(", {code:.60}") };
    Error::new(
        if may_pass { ErrorKind::Unavailable } else { ErrorKind::CredentialsRefused },
        format!("{service} has not issued credentials (HTTP status {status}{detail})."),
    )
}

fn unreadable(service: &str) -> Error {
    Error::new(ErrorKind::CredentialsRefused, format!("The reply of {service} holds no credentials."))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_role_is_assumed_in_the_pods_region_under_that_regions_domain() {
        let address = Address { region: Some("eu-west-1".to_owned()), ..Address::default() };
        assert_eq!(token_service(|_| None, &address), "https://sts.eu-west-1.amazonaws.com");
        let in_china = |name: &str| (name == "AWS_REGION").then(|| "cn-north-1".to_owned());
        assert_eq!(token_service(in_china, &address), "https://sts.cn-north-1.amazonaws.com.cn");
    }

    #[test]
    fn a_busy_service_has_not_refused_the_credentials() {
        for (status, code, kind) in [
            (429, "", ErrorKind::Unavailable),
            (400, "IDPCommunicationError", ErrorKind::Unavailable),
            (400, "Throttling", ErrorKind::Unavailable),
            (400, "InvalidIdentityToken", ErrorKind::CredentialsRefused),
            (403, "AccessDenied", ErrorKind::CredentialsRefused),
        ] {
            let body = format!("<ErrorResponse><Error><Code>{code}</Code></Error></ErrorResponse>");
            let error = refusal("sts", status, body.as_bytes());
            assert!(error.kind == kind && error.message.contains(code), "{error:?}");
        }
    }
}
