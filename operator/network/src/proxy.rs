//! Chooses a proxy from the environment, by Go's rules.
//!
//! The libraries' own matching of NO_PROXY is curl's, which knows neither ports nor `*.`, and would disagree with kubectl.

use std::net::IpAddr;

use http::Uri;
use ipnet::IpNet;
use ureq::Proxy;

const HTTPS: [&str; 2] = ["HTTPS_PROXY", "https_proxy"];
const HTTP: [&str; 2] = ["HTTP_PROXY", "http_proxy"];
const EXCEPTIONS: [&str; 2] = ["NO_PROXY", "no_proxy"];
pub const VARIABLES: [[&str; 2]; 3] = [HTTPS, HTTP, EXCEPTIONS];

/// `None` unless it is an http or https URL.
pub fn parse(url: &str) -> Option<Proxy> {
    Proxy::new(url).ok().filter(|proxy| proxy.uri().scheme_str().is_some_and(|scheme| scheme.starts_with("http")))
}

pub fn from_environment(server: &Uri, variable: impl Fn(&str) -> Option<String>) -> Option<String> {
    let first = |names: [&str; 2]| names.into_iter().find_map(|name| variable(name).filter(|value| !value.is_empty()));
    let (names, usual_port) = if server.scheme_str() == Some("https") { (HTTPS, 443) } else { (HTTP, 80) };
    let host = server.host()?.trim_matches(['[', ']']).to_ascii_lowercase();
    let port = server.port_u16().unwrap_or(usual_port);
    let is_local = host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback());
    let exceptions = first(EXCEPTIONS).unwrap_or_default().to_ascii_lowercase();
    if !is_local && !exceptions.split(',').any(|entry| covers(entry.trim(), &host, port)) { first(names) } else { None }
}

/// Whether an entry of NO_PROXY covers the server. One that makes no sense covers nothing.
fn covers(entry: &str, host: &str, port: u16) -> bool {
    let address = host.parse::<IpAddr>().ok();
    if let Ok(network) = entry.parse::<IpNet>() {
        return address.is_some_and(|address| network.contains(&address));
    }
    let with_port = if entry.parse::<IpAddr>().is_err() { entry.strip_suffix(&format!(":{port}")) } else { None };
    let name = with_port.unwrap_or(entry).trim_matches(['[', ']']);
    match (address, name.strip_prefix("*.").or_else(|| name.strip_prefix('.'))) {
        _ if entry == "*" => true,
        (Some(address), _) => name.parse() == Ok(address),
        (None, Some(domain)) => host.ends_with(&format!(".{domain}")),
        (None, None) => !name.is_empty() && (host == name || host.ends_with(&format!(".{name}"))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_proxied(server: &str, exceptions: &str) -> bool {
        let variable = |name: &str| match name {
            "https_proxy" => Some("proxy:3128".to_owned()),
            "NO_PROXY" => Some(exceptions.to_owned()),
            _ => None,
        };
        from_environment(&server.parse().unwrap(), variable).is_some()
    }

    #[test]
    fn no_proxy_is_read_as_go_reads_it() {
        for entry in ["*", "corp.example", ".corp.example", "*.Example", "a b,, api.corp.example:6443,"] {
            assert!(!is_proxied("https://api.corp.example:6443", entry), "{entry}");
        }
        for entry in ["", ",", "orp.example", ".api.corp.example", "corp.example:443", "10.0.0.0/8", "<local>"] {
            assert!(is_proxied("https://api.corp.example:6443", entry), "{entry}");
        }
        for entry in ["*", "192.0.2.0/24", "192.0.2.1", "192.0.2.1:443"] {
            assert!(!is_proxied("https://192.0.2.1", entry), "{entry}");
        }
        for entry in ["2001:db8::443", "[2001:db8::443]:443", "2001:db8::/32"] {
            assert!(!is_proxied("https://[2001:db8::443]", entry), "{entry}");
        }
    }

    #[test]
    fn https_proxy_is_not_for_loopback_or_plain_http() {
        for server in ["https://localhost:6443", "https://127.0.0.1:16443", "https://[::1]", "http://api.example"] {
            assert!(!is_proxied(server, ""), "{server}");
        }
    }
}
