//! Connects to the API server through a proxy.

use std::env;

use anyhow::{Context, Result};
use borg_network::proxy::from_environment;
use http::Uri;
use hyper_util::client::{
    legacy::connect::proxy::{SocksV5, Tunnel},
    proxy::matcher::{Intercept, Matcher},
};

use crate::cluster::selection::Selection;

pub struct Proxy(Intercept);

/// NO_PROXY does not apply to the kubeconfig's `proxy-url`.
pub fn choose(Selection { server, cluster, .. }: &Selection) -> Result<Option<Proxy>> {
    let url = cluster.proxy_url.clone().or_else(|| from_environment(server, |name| env::var(name).ok()));
    // The URL is not shown, because it may hold a password.
    let invalid = "the proxy in proxy-url or HTTPS_PROXY is not a valid http, https or socks5 URL";
    url.map(|url| Proxy::parse(&url, server).context(invalid)).transpose()
}

impl Proxy {
    fn parse(url: &str, server: &Uri) -> Option<Self> {
        let url = if url.contains("://") { url.to_owned() } else { format!("http://{url}") };
        let parsed: Uri = url.parse().ok()?;
        let url = match (parsed.scheme_str()?, parsed.port()) {
            ("socks5" | "socks5h", None) => format!("socks5://{}:1080", parsed.authority()?),
            ("http" | "https" | "socks5" | "socks5h", _) => url,
            _ => return None,
        };
        Matcher::builder().all(url).build().intercept(server).map(Self)
    }

    pub fn is_socks(&self) -> bool {
        self.0.uri().scheme_str().is_some_and(|scheme| scheme.starts_with("socks"))
    }

    pub fn socks<C>(&self, connector: C) -> SocksV5<C> {
        let socks = SocksV5::new(self.0.uri().clone(), connector);
        match self.0.raw_auth() {
            Some((user, password)) => socks.with_auth(user.to_owned(), password.to_owned()),
            None => socks,
        }
    }

    pub fn tunnel<C>(&self, connector: C) -> Tunnel<C> {
        let tunnel = Tunnel::new(self.0.uri().clone(), connector);
        match self.0.basic_auth() {
            Some(header) => tunnel.with_auth(header.clone()),
            None => tunnel,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_proxy_may_lack_a_scheme_or_a_port_and_have_a_password() {
        let parse = |url| Proxy::parse(url, &"https://api.example".parse().unwrap()).map(|proxy| proxy.0);
        assert_eq!(parse("proxy:3128").unwrap().uri(), "http://proxy:3128/");
        let socks = parse("socks5://me:p%40ss@proxy").unwrap();
        assert_eq!((socks.uri().to_string(), socks.raw_auth()), ("socks5://proxy:1080/".into(), Some(("me", "p@ss"))));
        assert!(parse("ftp://proxy").is_none());
    }
}
