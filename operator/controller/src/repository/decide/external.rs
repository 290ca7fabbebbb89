//! The Service for clients outside the cluster.
//!
//! This is a separate Service because a load balancer exposes every port of its Service, and the internal one uses 22.

use borg_cluster::plan::{Action, RepositoryObjects, Step};
use borg_contract::names::RepositoryId;
use borg_crds::{
    names::{MetadataExt, child_metadata, gitops, pod_selector},
    repository::{RepositorySpec, ServiceSettings, ServiceType},
};
use k8s_openapi::api::core::v1::{Service, ServicePort};

use super::service::{ignores_readiness, ssh_port};

const DEFAULT_PORT: i32 = 2222;
/// Lists the annotations that came from the spec, to tell them apart from those that a cloud controller adds.
const FROM_SPEC: &str = "borg.kopf.dev/annotations";

pub fn step(objects: &RepositoryObjects, spec: &RepositorySpec) -> Option<Step> {
    let id = &objects.id;
    let own = objects.own(&objects.external_service).filter(|service| !service.is_deleting());
    match (spec.exposure(), own) {
        (Some(settings), Some(service)) => Action::Expose.edit(service, |service| fill(service, id, spec, settings)),
        (Some(settings), None) if objects.external_service.is_none() => {
            let mut service = Service { metadata: child_metadata(id), ..Service::default() };
            service.metadata.name = Some(id.external_service());
            fill(&mut service, id, spec, settings);
            Some(Action::Expose.create(service))
        }
        (None, Some(service)) => Some(Action::DeleteChild.delete(service.clone())),
        _ => None,
    }
}

fn fill(service: &mut Service, id: &RepositoryId, repository: &RepositorySpec, settings: &ServiceSettings) {
    let earlier = service.annotation(FROM_SPEC).unwrap_or_default().to_owned();
    earlier.split(',').for_each(|name| service.remove_annotation(name));
    let mut annotations = settings.annotations.clone().unwrap_or_default();
    annotations.retain(|name, value| !name.starts_with("borg.kopf.dev/") && !gitops::is_tracking_mark(name, value));
    service.annotate(FROM_SPEC, annotations.keys().cloned().collect::<Vec<_>>().join(","));
    service.metadata.annotations.get_or_insert_default().extend(annotations);
    service.mark_for(id);

    let spec = service.spec.get_or_insert_default();
    let is_balanced = settings.r#type == ServiceType::LoadBalancer;
    spec.load_balancer_source_ranges = settings.load_balancer_source_ranges.clone().filter(|ranges| !ranges.is_empty());
    // A node port takes connections from anywhere.
    let has_node_port = spec.load_balancer_source_ranges.is_none();
    spec.allocate_load_balancer_node_ports = is_balanced.then_some(has_node_port);
    let assigned = || if has_node_port { spec.ports.as_ref()?.first()?.node_port } else { None };
    let node_port = settings.node_port.or_else(assigned);
    spec.type_ = Some(if is_balanced { "LoadBalancer" } else { "NodePort" }.to_owned());
    spec.selector = Some(pod_selector(id));
    spec.publish_not_ready_addresses = ignores_readiness(repository);
    spec.ports = Some(vec![ServicePort { node_port, ..ssh_port(settings.external_port.unwrap_or(DEFAULT_PORT)) }]);
}
