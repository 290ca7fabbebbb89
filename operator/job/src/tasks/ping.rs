//! The sidecar that tells a monitoring service, such as Healthchecks, when a run starts and how it ends.
//!
//! The URL is a secret, so no message has it, or the text of an error that could quote it.

use std::{
    env, fs,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::Duration,
};

use anyhow::{Context, Result};
use borg_contract::{
    job::{CLAIM_IN_PING, NO_CLAIM_TO_PING, PING_RESULT_DIR, PING_URL_DIR, PING_URL_FILE},
    values::passphrase,
};
use borg_network::proxy;
use signal_hook::consts::SIGTERM;
use ureq::{Error, Proxy};

use crate::container::tell;

/// All attempts at one ping fit into the pod's grace period.
const TIMEOUT: Duration = Duration::from_secs(4);
const ATTEMPTS: usize = 3;
const PAUSE: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, Debug)]
enum Signal {
    Start,
    Success,
    Failure,
}

/// Called in the borg container. If this fails, the sidecar reports a failure.
pub fn announce(has_backed_up: bool) {
    let _ = fs::write(result_file(has_backed_up), "");
}

pub fn run(claim: Option<&str>) -> Result<()> {
    let is_stopped = Arc::new(AtomicBool::new(false));
    signal_hook::flag::register(SIGTERM, is_stopped.clone())?;
    let has_ended = || is_stopped.load(Ordering::SeqCst) || result_file(true).exists() || result_file(false).exists();
    send(Signal::Start, claim, has_ended);
    wait_until(has_ended);
    send(if result_file(true).exists() { Signal::Success } else { Signal::Failure }, claim, || false);
    // Kubernetes would restart a sidecar that ends before its pod does.
    wait_until(|| is_stopped.load(Ordering::SeqCst));
    Ok(())
}

fn result_file(has_backed_up: bool) -> PathBuf {
    Path::new(PING_RESULT_DIR).join(if has_backed_up { "success" } else { "failure" })
}

fn wait_until(is_so: impl Fn() -> bool) {
    while !is_so() {
        thread::sleep(Duration::from_millis(100));
    }
}

fn send(signal: Signal, claim: Option<&str>, is_overtaken: impl Fn() -> bool) {
    let name = format!("{signal:?}").to_lowercase();
    // A URL is saved in the same ways as a passphrase, with a line ending or a byte-order mark.
    let stored = fs::read(Path::new(PING_URL_DIR).join(PING_URL_FILE)).ok();
    let Some(base) = stored.and_then(|bytes| passphrase::read(&bytes).ok()) else {
        return tell(&format!("The {name} ping was not sent: the Secret in spec.ping.urlSecretRef has no URL."));
    };
    let Some(url) = url_for(&base, signal, claim) else {
        return tell(&format!("The {name} ping was not sent: {NO_CLAIM_TO_PING}"));
    };
    let proxy = match proxy_for(&url, |name| env::var(name).ok()) {
        Ok(proxy) => proxy,
        Err(cause) => return tell(&format!("The {name} ping was not sent: {cause}.")),
    };
    let agent = borg_network::agent(None, proxy);
    for attempt in 1..=ATTEMPTS {
        match agent
            .get(&url)
            .config()
            .timeout_global(Some(TIMEOUT))
            .http_status_as_error(true)
            .max_redirects(10)
            .build()
            .call()
        {
            Ok(_) => return tell(&format!("Sent the {name} ping")),
            Err(error) if attempt == ATTEMPTS || is_overtaken() => {
                return tell(&format!("The {name} ping failed: {}. The backup does not depend on it.", cause(&error)));
            }
            Err(_) => thread::sleep(PAUSE),
        }
    }
}

/// `None` if the URL needs a PVC's name, and there is none.
fn url_for(base: &str, signal: Signal, claim: Option<&str>) -> Option<String> {
    let base = base.trim();
    let base = if base.contains(CLAIM_IN_PING) { base.replace(CLAIM_IN_PING, claim?) } else { base.to_owned() };
    let (path, query) = base.split_at(base.find(['?', '#']).unwrap_or(base.len()));
    Some(match signal {
        Signal::Start => format!("{}/start{query}", path.trim_end_matches('/')),
        Signal::Failure => format!("{}/fail{query}", path.trim_end_matches('/')),
        Signal::Success => base,
    })
}

/// A ping must not bypass a proxy just because that is mistyped.
fn proxy_for(url: &str, variable: impl Fn(&str) -> Option<String>) -> Result<Option<Proxy>> {
    let chosen = url.parse().ok().and_then(|url| proxy::from_environment(&url, variable));
    chosen.map(|chosen| proxy::parse(&chosen).context("the proxy is not a valid http or https URL")).transpose()
}

fn cause(error: &Error) -> String {
    match error {
        Error::StatusCode(code) => format!("the service answered with HTTP status {code}"),
        Error::Timeout(_) => "the service did not answer in time".to_owned(),
        Error::BadUri(_) | Error::Http(_) => "the Secret does not hold a valid http:// or https:// URL".to_owned(),
        Error::Io(error) if error.kind() == std::io::ErrorKind::InvalidData => {
            "the TLS handshake failed, for example because no public authority has signed the certificate".to_owned()
        }
        Error::Io(error) => format!("the service could not be reached ({})", error.kind()),
        _ => "the service could not be reached".to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_signal_goes_between_the_path_and_the_query() {
        let urls = |base| {
            [Signal::Start, Signal::Success, Signal::Failure].map(|signal| url_for(base, signal, Some("db")).unwrap())
        };
        assert_eq!(
            urls("https://h.example/a/ "),
            ["https://h.example/a/start", "https://h.example/a/", "https://h.example/a/fail"]
        );
        assert_eq!(urls("http://h.example/{claim}?create=1")[2], "http://h.example/db/fail?create=1");
    }

    #[test]
    fn a_url_that_needs_a_pvc_is_not_requested_for_a_dump() {
        assert_eq!(url_for("https://monitor.example/ping/{claim}", Signal::Success, None), None);
        assert!(url_for("https://monitor.example/ping/1", Signal::Success, None).is_some());
    }

    #[test]
    fn a_proxy_that_is_not_valid_is_not_bypassed() {
        let with = |value: &str| {
            proxy_for("https://monitor.example/ping/1", |name| (name == "HTTPS_PROXY").then(|| value.to_owned()))
        };
        assert_eq!(with("proxy.example:3128").unwrap().unwrap().port(), 3128);
        assert!(with("").unwrap().is_none());
        for invalid in ["http://a b", "socks5://proxy.example:1080"] {
            assert!(with(invalid).is_err(), "{invalid}");
        }
    }
}
