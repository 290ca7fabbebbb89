//! kube's `Portforwarder` copies each uploaded byte in a loop that is fast only with full optimisation. That code is
//! generic, so it is compiled with the crate that calls it, and Cargo sets the level of optimisation for a whole crate.

use futures::future::BoxFuture;
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, api::Portforwarder};

/// The future is boxed, because the body of an `async fn` would be compiled with the caller.
#[inline(never)]
pub fn open(pods: Api<Pod>, pod: &str, port: u16) -> BoxFuture<'_, kube::Result<Portforwarder>> {
    Box::pin(async move { pods.portforward(pod, &[port]).await })
}
