//! Reads a label selector as `kubectl get -l` takes it.

use anyhow::{Context, Result};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};

/// The empty selector selects everything.
pub fn parse(text: &str) -> Result<LabelSelector> {
    if text.trim().is_empty() {
        return Ok(LabelSelector::default());
    }
    let (mut selector, mut is_in_list) = (LabelSelector::default(), false);
    let ends_term = |c: char| {
        is_in_list = (is_in_list || c == '(') && c != ')';
        c == ',' && !is_in_list
    };

    for term in text.split(ends_term) {
        let found =
            requirement(term.trim()).context("write labels as for `kubectl get -l`, such as backup=yes,tier!=cache")?;
        let is_new = selector.match_labels.as_ref().is_none_or(|labels| !labels.contains_key(&found.key));
        match (found.operator.as_str(), found.values.as_deref()) {
            ("In", Some([value])) if is_new => {
                drop(selector.match_labels.get_or_insert_default().insert(found.key.clone(), value.clone()))
            }
            _ => selector.match_expressions.get_or_insert_default().push(found),
        }
    }
    Ok(selector)
}

fn requirement(term: &str) -> Option<LabelSelectorRequirement> {
    let (key, operator, values) =
        if let Some((before, list)) = term.strip_suffix(')').and_then(|term| term.split_once('(')) {
            let (key, word) = before.trim().rsplit_once(' ')?;
            (
                key,
                [("in", "In"), ("notin", "NotIn")].into_iter().find(|(known, _)| *known == word)?.1,
                list.split(',').collect(),
            )
        } else if let Some((key, value)) = term.split_once("!=") {
            (key, "NotIn", vec![value])
        } else if let Some((key, value)) = term.split_once("==").or(term.split_once('=')) {
            (key, "In", vec![value])
        } else {
            term.strip_prefix('!').map_or((term, "Exists", Vec::new()), |key| (key, "DoesNotExist", Vec::new()))
        };
    let (key, values): (&str, Vec<String>) =
        (key.trim(), values.into_iter().map(|value| value.trim().to_owned()).collect());
    let is_word = |word: &str| word.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    let is_valid =
        key.splitn(2, '/').all(|part| !part.is_empty() && is_word(part)) && values.iter().all(|value| is_word(value));
    let values = (!values.is_empty()).then_some(values);
    is_valid.then(|| LabelSelectorRequirement { key: key.to_owned(), operator: operator.to_owned(), values })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_form_of_kubectl_is_read() {
        let expressions = json!([
            {"key": "tier", "operator": "NotIn", "values": ["cache"]},
            {"key": "a.io/env", "operator": "In", "values": ["prod", "test"]},
            {"key": "team", "operator": "Exists"},
            {"key": "scratch", "operator": "DoesNotExist"},
            {"key": "backup", "operator": "In", "values": ["no"]},
        ]);
        assert_eq!(
            json!(parse("backup==yes, tier != cache,a.io/env in (prod, test),team,!scratch,backup=no").unwrap()),
            json!({"matchLabels": {"backup": "yes"}, "matchExpressions": expressions})
        );
        assert_eq!(parse(" ").unwrap(), LabelSelector::default());
        for text in ["backup: yes", "a=b,", ",", "a in b", "a like (b)", "=b", "a=b=c", "a in (b"] {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
