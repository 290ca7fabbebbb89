//! Fits the sizes that we choose by default into a namespace's LimitRanges.

use std::collections::BTreeMap;

use borg_contract::values::size::Size;
use borg_crds::repository::PodSettings;
use k8s_openapi::{
    api::core::v1::{LimitRange, LimitRangeItem, ResourceRequirements},
    apimachinery::pkg::api::resource::Quantity,
};

use super::claims::{quantity, storage_of};

/// The requests that a pod needs in order to be admitted, or `None` if the default requests will do.
pub fn required_resources(ranges: &[LimitRange]) -> Option<ResourceRequirements> {
    let usual = PodSettings::default().resources_or_default();
    let mut fitted = usual.clone();
    for (name, request) in fitted.requests.iter_mut().flatten() {
        let of = |amounts: &Option<BTreeMap<String, Quantity>>| thousandths(amounts.as_ref()?.get(name)?);
        let limits = || items(ranges).filter(|item| item.type_ != "PersistentVolumeClaim");
        // A pod gets the default limit, and its request may not be too small a share of that.
        let share = |item: &LimitRangeItem| {
            Some(of(&item.default)?.saturating_mul(1000).div_ceil(of(&item.max_limit_request_ratio)?.max(1)))
        };
        let least = limits().flat_map(|item| [of(&item.min), share(item)]).flatten().max().unwrap_or_default();
        let most = limits().flat_map(|item| [of(&item.default), of(&item.max)]).flatten().min().unwrap_or(u64::MAX);
        let amount = thousandths(request)?.max(least).min(most);
        *request = if name == "cpu" { Quantity(format!("{amount}m")) } else { quantity(Size(amount.div_ceil(1000))) };
    }
    (fitted != usual).then_some(fitted)
}

/// The smallest PVC that the namespace admits.
pub fn smallest_claim(ranges: &[LimitRange]) -> Size {
    items(ranges).filter_map(|item| storage_of(item.min.as_ref())).max().unwrap_or_default()
}

fn items(ranges: &[LimitRange]) -> impl Iterator<Item = &LimitRangeItem> {
    ranges.iter().flat_map(|range| &range.spec).flat_map(|spec| &spec.limits)
}

/// The API server writes every fraction with the suffix `m`.
fn thousandths(Quantity(text): &Quantity) -> Option<u64> {
    let (number, factor) = text.strip_suffix('m').map_or((text.as_str(), 1000), |number| (number, 1));
    Size::from_quantity(number)?.0.checked_mul(factor)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn ranges(limits: Value) -> Vec<LimitRange> {
        vec![serde_json::from_value(json!({"spec": {"limits": limits}})).unwrap()]
    }

    #[test]
    fn the_requests_change_only_as_far_as_a_limit_range_demands() {
        let requests = |limits| json!(required_resources(&ranges(limits)))["requests"].take();
        let cases = [
            (json!({"type": "Container", "min": {"memory": "4Mi"}, "default": {"memory": "1Gi"}}), Value::Null),
            (json!({"type": "Container", "min": {"memory": "100Mi"}}), json!({"cpu": "10m", "memory": "100Mi"})),
            (json!({"type": "Pod", "min": {"cpu": "1"}}), json!({"cpu": "1000m", "memory": "64Mi"})),
            (json!({"type": "Container", "default": {"memory": "50M"}}), json!({"cpu": "10m", "memory": "50M"})),
            (
                json!({"type": "Container", "default": {"cpu": "500m"}, "maxLimitRequestRatio": {"cpu": "1500m"}}),
                json!({"cpu": "334m", "memory": "64Mi"}),
            ),
        ];
        for (limit, expected) in cases {
            assert_eq!(requests(json!([limit])), expected, "{limit}");
        }
        let of_claims = ranges(json!([{"type": "PersistentVolumeClaim", "min": {"storage": "1Gi"}}]));
        assert_eq!((smallest_claim(&of_claims), required_resources(&of_claims)), (Size(1 << 30), None));
    }
}
