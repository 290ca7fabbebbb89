//! The `Exposed` condition, and where clients outside the cluster connect.

use borg_crds::{
    api::repository::{Endpoint, RepositorySpec, ServiceType, reason},
    plan::Action,
};

use super::{Finding, Refusal};
use crate::repository::observe::Observed;

pub(super) fn endpoint(observed: &Observed, spec: &RepositorySpec) -> Option<Endpoint> {
    let settings = spec.exposure()?;
    let service = observed.snapshot.own(&observed.snapshot.external_service)?;
    let port = service.spec.as_ref()?.ports.as_ref()?.first()?;
    let (found, port) = if settings.r#type == ServiceType::LoadBalancer {
        let ingress =
            service.status.as_ref().and_then(|status| status.load_balancer.as_ref()?.ingress.as_ref()?.first());
        (ingress.and_then(|ingress| ingress.hostname.clone().or(ingress.ip.clone())), port.port)
    } else {
        (observed.pods.iter().find_map(|pod| pod.status.as_ref()?.host_ip.clone()), port.node_port?)
    };
    Some(Endpoint { host: settings.external_host.clone().or(found)?, port })
}

pub(super) fn finding(observed: &Observed, spec: &RepositorySpec, refusals: &[Refusal]) -> Option<Finding> {
    spec.exposure()?;
    let snapshot = &observed.snapshot;
    let name = snapshot.id.external_service();
    let is_taken = snapshot.external_service.is_some() && snapshot.own(&snapshot.external_service).is_none();
    Some(match (refusals.iter().find(|refusal| refusal.action == Action::Expose), endpoint(observed, spec)) {
        (Some(refusal), _) => Finding::new(false, reason::WRITE_REFUSED, refusal.to_string()),
        _ if is_taken => {
            let message = format!("The Service {name} is not this repository's, and is left alone. Remove it.");
            Finding::new(false, reason::NAME_CLASH, message)
        }
        (None, Some(endpoint)) => Finding::new(true, "HasAddress", format!("It is exposed at {endpoint}.")),
        (None, None) => {
            let message = format!("The Service {name} has no address yet. See `kubectl describe service {name}`.");
            Finding::new(false, reason::ADDRESS_PENDING, message)
        }
    })
}
