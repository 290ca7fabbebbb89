//! Where credentials come from. Each source is one that the user has named, and a cloud's instance metadata service is
//! never asked.

use std::{
    fs,
    path::PathBuf,
    sync::{Mutex, PoisonError},
};

use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use ureq::{Body, http::Response};

use super::{Error, ErrorKind, request::agent};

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

    pub(super) fn get(&self, region: &str) -> Result<Credentials, Error> {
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
            self.ask(region)?;
        let credentials = Credentials { key, secret, token: Some(session_token) };
        *cached = Some((credentials.clone(), expiration));
        Ok(credentials)
    }

    /// A cloud sets these variables in the pods of a ServiceAccount that it has linked to a role.
    fn ask(&self, region: &str) -> Result<Temporary, Error> {
        let variable = &self.variable;
        if let (Some(role), Some(file)) = (variable("AWS_ROLE_ARN"), variable("AWS_WEB_IDENTITY_TOKEN_FILE")) {
            let service =
                variable("AWS_ENDPOINT_URL_STS").unwrap_or_else(|| format!("https://sts.{region}.amazonaws.com"));
            return assume_role(&service, &role, &read_token(file.into())?);
        }
        let Some(service) = variable("AWS_CONTAINER_CREDENTIALS_FULL_URI") else {
            return Err(Error::new(ErrorKind::CredentialsMissing, format!("{KEY} and {SECRET} are not both set.")));
        };
        let mut request = agent(None)?.get(&service);
        if let Some(file) = variable("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE") {
            request = request.header("authorization", read_token(file.into())?);
        }
        serde_json::from_slice(&body_of(request.call(), &service)?).map_err(|_| unreadable(&service))
    }
}

fn assume_role(service: &str, role: &str, token: &str) -> Result<Temporary, Error> {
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
    let body = body_of(agent(None)?.post(service).send_form(form), service)?;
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
    let status = response.status();
    if !status.is_success() {
        let kind = if status.is_server_error() { ErrorKind::Unavailable } else { ErrorKind::CredentialsRefused };
        return Err(Error::new(
            kind,
            format!("{service} has not issued credentials (HTTP status {}).", status.as_u16()),
        ));
    }
    response.body_mut().read_to_vec().map_err(failed)
}

fn unreadable(service: &str) -> Error {
    Error::new(ErrorKind::CredentialsRefused, format!("The reply of {service} holds no credentials."))
}
