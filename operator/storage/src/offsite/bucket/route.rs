//! Where the requests for a bucket go, and how they get there.

use std::{env, fs};

use borg_network::{Authorities, proxy};
use rusty_s3::UrlStyle;
use ureq::Agent;

use super::{Error, ErrorKind, error::Complaint};

const DEFAULT_REGION: &str = "us-east-1";

/// It has no `Debug`, because the proxy's URL can hold a password.
#[derive(Clone, Default)]
pub struct Address {
    pub bucket: String,
    /// Without a slash at either end.
    pub prefix: String,
    /// `None` for Amazon S3.
    pub endpoint: Option<String>,
    pub region: Option<String>,
    /// The authorities to trust in place of the system's, in PEM. By default, those in `AWS_CA_BUNDLE`.
    pub authorities: Option<Vec<u8>>,
    /// By default, the one in `HTTPS_PROXY` or `HTTP_PROXY`.
    pub proxy: Option<String>,
    pub bytes_per_second: Option<u64>,
}

/// What a request is signed for. A server's complaint can correct it.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Route {
    pub region: String,
    /// Whether the bucket's name is part of the host, and not of the path.
    is_virtual_host: bool,
}

impl Address {
    pub(super) fn host(&self) -> String {
        self.endpoint.clone().unwrap_or_else(|| amazon("s3", &self.first_route().region))
    }

    pub(super) fn first_route(&self) -> Route {
        // Amazon's certificate does not cover a name with dots, and a host's name has no capitals.
        let fits_a_host = !self.bucket.contains(|c: char| c == '.' || c.is_ascii_uppercase());
        let region = self.region.clone().unwrap_or_else(|| DEFAULT_REGION.to_owned());
        Route { region, is_virtual_host: self.endpoint.is_none() && fits_a_host }
    }

    /// The route that the server has asked for, if that overrules nothing that the user has named. At Amazon another
    /// region would be another host.
    pub(super) fn corrected(&self, route: &Route, complaint: &Complaint) -> Option<Route> {
        let region = match (complaint.other_region(&route.region), &self.region, &self.endpoint) {
            (Some(other), None, Some(_)) => other.to_owned(),
            _ => route.region.clone(),
        };
        let corrected = Route { region, is_virtual_host: route.is_virtual_host || complaint.wants_virtual_host() };
        (corrected != *route).then_some(corrected)
    }

    pub(super) fn bucket_at(&self, route: &Route) -> Result<rusty_s3::Bucket, Error> {
        let (host, style) = (self.host(), if route.is_virtual_host { UrlStyle::VirtualHost } else { UrlStyle::Path });
        let bucket = host
            .parse()
            .ok()
            .and_then(|url| rusty_s3::Bucket::new(url, style, self.bucket.clone(), route.region.clone()).ok());
        bucket.ok_or_else(|| Error::new(ErrorKind::Unsuitable, format!("{host} is not a valid endpoint.")))
    }

    pub(super) fn agent(&self) -> Result<Agent, Error> {
        self.agent_for(&self.host(), self.authorities.as_deref())
    }

    /// For a service that the same proxy leads to.
    pub(super) fn agent_for(&self, url: &str, authorities: Option<&[u8]>) -> Result<Agent, Error> {
        let proxy =
            self.proxy.clone().or_else(|| proxy::from_environment(&url.parse().ok()?, |name| env::var(name).ok()));
        let invalid =
            || Error::new(ErrorKind::Unsuitable, format!("The proxy for {url} is not a valid http or https URL."));
        Ok(borg_network::agent(
            trusted(authorities)?,
            proxy.map(|url| proxy::parse(&url).ok_or_else(invalid)).transpose()?,
        ))
    }
}

fn trusted(given: Option<&[u8]>) -> Result<Option<Authorities>, Error> {
    let (found, name) = match (given, env::var_os("AWS_CA_BUNDLE").filter(|path| !path.is_empty())) {
        (Some(pem), _) => (Authorities::in_pem(pem), "The authority that was given"),
        (None, Some(path)) => {
            (fs::read(path).ok().and_then(|pem| Authorities::in_pem(&pem)), "The file in AWS_CA_BUNDLE")
        }
        (None, None) => return Ok(None),
    };
    let message = || format!("{name} is missing, or is not a certificate in PEM format.");
    found.map(Some).ok_or_else(|| Error::new(ErrorKind::UntrustedCertificate, message()))
}

/// The address of one of Amazon's services. Some regions have a domain of their own.
pub(super) fn amazon(service: &str, region: &str) -> String {
    let domains = [
        ("cn-", "amazonaws.com.cn"),
        ("eusc-", "amazonaws.eu"),
        ("us-iso-", "c2s.ic.gov"),
        ("us-isob-", "sc2s.sgov.gov"),
    ];
    let domain = domains.iter().find(|(start, _)| region.starts_with(start)).map_or("amazonaws.com", |(_, own)| own);
    format!("https://{service}.{region}.{domain}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amazon_is_addressed_by_the_regions_domain_and_by_path_where_a_host_cannot_name_the_bucket() {
        for (bucket, region, url) in [
            ("backups", None, "https://backups.s3.us-east-1.amazonaws.com/"),
            ("backups", Some("cn-north-1"), "https://backups.s3.cn-north-1.amazonaws.com.cn/"),
            ("a.b.c", Some("eusc-de-east-1"), "https://s3.eusc-de-east-1.amazonaws.eu/a.b.c/"),
            ("Family-Backups", None, "https://s3.us-east-1.amazonaws.com/Family-Backups/"),
        ] {
            let address =
                Address { bucket: bucket.to_owned(), region: region.map(str::to_owned), ..Address::default() };
            assert_eq!(address.bucket_at(&address.first_route()).unwrap().base_url().as_str(), url);
        }
    }

    #[test]
    fn a_server_may_name_its_region_unless_the_user_has_or_the_host_would_change() {
        let complaint = Complaint::read(400, b"<Error><Region>garage</Region></Error>");
        let region = |endpoint: Option<&str>, region: Option<&str>| {
            let address = Address {
                endpoint: endpoint.map(str::to_owned),
                region: region.map(str::to_owned),
                ..Address::default()
            };
            address.corrected(&address.first_route(), &complaint).map(|route| route.region)
        };
        assert_eq!(region(Some("http://s3"), None).unwrap(), "garage");
        assert_eq!([region(Some("http://s3"), Some("auto")), region(None, None)], [None, None]);
    }
}
