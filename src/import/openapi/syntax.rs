//! Parses the JSON or YAML of one file of a spec.

use std::fmt;

use anyhow::{Context, Result, bail};
use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, SeqAccess, Visitor},
};
use serde_json::Value;
use serde_saphyr::{DuplicateKeyPolicy, alias_limits, budget, options, options::NonFiniteFloatPolicy};

use crate::protocol::Object;

pub fn parse_document(text: &str) -> Result<Value> {
    match text.trim_start().chars().next() {
        None => bail!("the spec is empty"),
        Some('<') => bail!("this is a web page, not a spec; look for its link to openapi.json or swagger.json"),
        Some('/') if text.trim_start().starts_with("//") || text.trim_start().starts_with("/*") => {
            bail!("the spec starts with a comment, which JSON does not allow; remove it")
        }
        Some('`') => bail!("the spec is inside a Markdown code fence; remove the ``` lines"),
        // YAML in flow style starts like JSON.
        Some('{') => serde_json::from_str(text)
            .or_else(|json_error| parse_yaml(text).map_err(|_| json_error))
            .context("the spec is not valid JSON"),
        Some(_) => parse_yaml(text).context("cannot read the spec as YAML"),
    }
}

fn parse_yaml(text: &str) -> Result<Value> {
    // Aliases can expand a document exponentially, so their budget is proportional to its size.
    let (max_replayed_events, max_bytes) = (200_000 + text.len() / 4, (16 << 20) + text.len() * 8);
    let max_node_count = max_replayed_events + text.len();
    let options = options! {
        budget: budget! {
            max_events: max_node_count * 2,
            max_nodes: max_node_count,
            max_aliases: max_node_count,
            max_anchors: max_node_count,
            max_merge_keys: max_node_count,
            max_recorded_anchor_events: max_node_count,
            max_recorded_anchor_bytes: max_bytes,
            max_total_scalar_bytes: max_bytes,
            enforce_alias_anchor_ratio: false,
        },
        alias_limits: alias_limits! { max_total_replayed_events: max_replayed_events },
        // As in JSON, and in the YAML parsers with which most specs are written.
        duplicate_keys: DuplicateKeyPolicy::LastWins,
        // OpenAPI specifies YAML 1.2, in which `NO` and `on` are strings.
        strict_booleans: true,
        allow_numeric_underscores: false,
        leading_zero_numbers_as_strings: true,
        non_finite_float_policy: NonFiniteFloatPolicy::AsString,
        with_snippet: false,
    };
    Ok(serde_saphyr::from_str_with_options::<YamlValue>(text, options)?.0)
}

/// Unlike a `Value`, it takes an integer beyond 64 bits, and rounds it as the JSON parser does.
struct YamlValue(Value);

impl<'de> Deserialize<'de> for YamlValue {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(YamlVisitor).map(Self)
    }
}

struct YamlVisitor;

macro_rules! visit_scalars {
    ($($method:ident($kind:ty) $(as $target:ty)?),*) => {
        $(fn $method<E>(self, value: $kind) -> Result<Value, E> {
            Ok(Value::from(value $(as $target)?))
        })*
    };
}

impl<'de> Visitor<'de> for YamlVisitor {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a value that JSON can represent")
    }

    visit_scalars!(visit_bool(bool), visit_str(&str), visit_f64(f64), visit_i64(i64), visit_u64(u64));
    visit_scalars!(visit_i128(i128) as f64, visit_u128(u128) as f64);

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_none<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| list.next_element().transpose()).map(|item| item.map(|YamlValue(item)| item)).collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Value, A::Error> {
        let mut members = Object::new();
        while let Some((key, YamlValue(value))) = map.next_entry()? {
            members.insert(key, value);
        }
        Ok(members.into())
    }
}
