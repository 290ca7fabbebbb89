//! The `Exposed` condition, and where clients outside the cluster connect.

use borg_cluster::plan::Action;
use borg_contract::reason::Reason;
use borg_crds::repository::{Endpoint, RepositorySpec, ServiceType};

use super::{ConditionValue, FailedWrite};
use crate::repository::observe::Observed;

pub(super) fn endpoint(observed: &Observed, spec: &RepositorySpec) -> Option<Endpoint> {
    let settings = spec.exposure()?;
    let service = observed.objects.own(&observed.objects.external_service)?;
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

pub(super) fn finding(
    observed: &Observed,
    spec: &RepositorySpec,
    failed_writes: &[FailedWrite],
) -> Option<ConditionValue> {
    spec.exposure()?;
    let objects = &observed.objects;
    let (name, namespace) = (objects.id.external_service(), &objects.id.namespace);
    let is_taken = objects.external_service.is_some() && objects.own(&objects.external_service).is_none();
    Some(
        match (
            failed_writes.iter().find(|failed_write| failed_write.action == Action::Expose),
            endpoint(observed, spec),
        ) {
            (Some(failed_write), _) => ConditionValue::new(false, Reason::WriteRefused, failed_write.to_string()),
            _ if is_taken => {
                let message = format!(
                    "The Service {name} belongs to something else, so the operator does not change it. The repository \
                     cannot be exposed until that Service is deleted."
                );
                ConditionValue::new(false, Reason::NameClash, message)
            }
            (None, Some(endpoint)) => {
                ConditionValue::new(true, "HasAddress", format!("The repository is exposed at {endpoint}."))
            }
            (None, None) => {
                let message = format!(
                    "The Service {name} has no address yet. See `kubectl describe service {name} -n {namespace}`."
                );
                ConditionValue::new(false, Reason::AddressPending, message)
            }
        },
    )
}
