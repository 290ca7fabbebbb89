//! The Service for clients inside the cluster.

use borg_cluster::plan::{Action, RepositoryObjects, Step};
use borg_contract::server::{SERVICE_PORT, SSH_PORT};
use borg_crds::{
    names::{MetadataExt, child_metadata, pod_selector},
    repository::RepositorySpec,
};
use k8s_openapi::{
    api::core::v1::{Service, ServicePort},
    apimachinery::pkg::util::intstr::IntOrString,
};

use super::ChildSlot;

pub fn step(objects: &RepositoryObjects, repository: &RepositorySpec) -> Option<Step> {
    let fill = |service: &mut Service| {
        service.mark_for(&objects.id);
        let spec = service.spec.get_or_insert_default();
        spec.type_ = Some("ClusterIP".to_owned());
        spec.selector = Some(pod_selector(&objects.id));
        spec.publish_not_ready_addresses = ignores_readiness(repository);
        spec.external_ips = None;
        spec.load_balancer_source_ranges = None;
        spec.ports = Some(vec![ssh_port(SERVICE_PORT.into())]);
    };
    match ChildSlot::of(objects, &objects.service) {
        ChildSlot::Free => {
            let mut service = Service { metadata: child_metadata(&objects.id), ..Service::default() };
            fill(&mut service);
            Some(Action::CreateChild.create(service))
        }
        ChildSlot::Ours(service) => Action::UpdateChild.edit(service, fill),
        ChildSlot::Inherited(service) => Action::TakeOver.edit(service, fill),
        ChildSlot::Taken => None,
    }
}

/// A copier whose whole container is killed, as for want of memory, makes the pod unready. Clients must still get in.
pub(super) fn ignores_readiness(repository: &RepositorySpec) -> Option<bool> {
    repository.offsite.as_ref().map(|_| true)
}

pub(super) fn ssh_port(port: i32) -> ServicePort {
    ServicePort {
        name: Some("ssh".to_owned()),
        port,
        protocol: Some("TCP".to_owned()),
        target_port: Some(IntOrString::Int(SSH_PORT.into())),
        ..ServicePort::default()
    }
}
