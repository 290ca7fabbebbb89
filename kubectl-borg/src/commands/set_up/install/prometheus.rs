//! A Prometheus reads only the rules and the ServiceMonitors that its selectors match.

use std::collections::BTreeMap;

use anyhow::Result;
use k8s_openapi::{api::core::v1::Namespace, apimachinery::pkg::apis::meta::v1::LabelSelector};
use kube::{
    Api,
    api::{ApiResource, DynamicObject, GroupVersionKind, ListParams},
    core::{Selector, SelectorExt},
};

use crate::cluster::{ApiError, Cluster};

type Labels = BTreeMap<String, String>;

/// The labels with which a Prometheus of the cluster reads both of our objects in `namespace`, if there are any.
pub async fn labels_to_be_read(cluster: &Cluster, namespace: &str) -> Result<Option<Labels>> {
    let kind = ApiResource::from_gvk_with_plural(
        &GroupVersionKind::gvk("monitoring.coreos.com", "v1", "Prometheus"),
        "prometheuses",
    );
    let all = match cluster
        .call(Api::<DynamicObject>::all_with(cluster.client.clone(), &kind).list(&ListParams::default()))
        .await
    {
        Err(ApiError::NoDefinition | ApiError::Forbidden(_)) => return Ok(None),
        listed => listed?.items,
    };
    let home = cluster.call(Api::<Namespace>::all(cluster.client.clone()).get_opt(namespace)).await?;
    let mut of_home = home.and_then(|home| home.metadata.labels).unwrap_or_default();
    of_home.insert("kubernetes.io/metadata.name".to_owned(), namespace.to_owned());
    Ok(all.iter().filter_map(|prometheus| labels_for(prometheus, namespace, &of_home)).min_by_key(Labels::len))
}

fn labels_for(prometheus: &DynamicObject, namespace: &str, of_namespace: &Labels) -> Option<Labels> {
    let selector =
        |name: String| serde_json::from_value::<LabelSelector>(prometheus.data.get("spec")?.get(name)?.clone()).ok();
    let matches = |selector: LabelSelector, labels: &Labels| {
        Selector::try_from(selector).is_ok_and(|selector| selector.matches(labels))
    };
    let (mut labels, mut selectors) = (Labels::new(), Vec::new());
    for kind in ["rule", "serviceMonitor"] {
        // Without a selector for namespaces, it looks only in its own.
        let is_own = prometheus.metadata.namespace.as_deref() == Some(namespace);
        selector(format!("{kind}NamespaceSelector"))
            .map_or(is_own, |selector| matches(selector, of_namespace))
            .then_some(())?;
        let own = selector(format!("{kind}Selector"))?;
        labels.extend(own.match_labels.clone().unwrap_or_default());
        let alternatives = own.match_expressions.iter().flatten().filter(|rule| rule.operator == "In");
        labels.extend(alternatives.filter_map(|rule| Some((rule.key.clone(), rule.values.as_ref()?.first()?.clone()))));
        selectors.push(own);
    }
    selectors.into_iter().all(|selector| matches(selector, &labels)).then_some(labels)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_labels_satisfy_both_selectors_of_a_prometheus_that_looks_in_our_namespace() {
        let (release, any) = (json!({"matchLabels": {"release": "stack"}}), json!({}));
        let team = json!({"matchExpressions": [{"key": "team", "operator": "In", "values": ["ops"]}]});
        for (rules, monitors, namespaces, expected) in [
            (&any, &any, &any, json!({})),
            (&release, &team, &any, json!({"release": "stack", "team": "ops"})),
            (&release, &json!({"matchLabels": {"release": "other"}}), &any, json!(null)),
            (&json!(null), &any, &any, json!(null)),
            (&any, &any, &team, json!(null)),
            (&any, &any, &json!(null), json!(null)),
        ] {
            let spec = json!({"ruleSelector": rules, "serviceMonitorSelector": monitors, "ruleNamespaceSelector": namespaces, "serviceMonitorNamespaceSelector": any});
            let prometheus =
                serde_json::from_value(json!({"metadata": {"namespace": "monitoring"}, "spec": spec})).unwrap();
            assert_eq!(json!(labels_for(&prometheus, "borg-system", &Labels::new())), expected, "{spec}");
        }
    }
}
