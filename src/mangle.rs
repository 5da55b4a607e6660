//! Damaged forms of a good input, for the property tests of parsers.

use proptest::{prelude::*, sample::Index};
use serde_json::{Value, json};

fn leaves(value: &mut Value) -> Vec<&mut Value> {
    match value {
        Value::Array(items) => items.iter_mut().flat_map(leaves).collect(),
        Value::Object(fields) => fields.values_mut().flat_map(leaves).collect(),
        leaf => vec![leaf],
    }
}

/// The JSON with a few values replaced by awkward ones, and now and then cut short.
pub fn mangled(json: &'static str) -> impl Strategy<Value = Vec<u8>> {
    let awkward = prop_oneof![
        prop::sample::select(vec![
            json!(null),
            json!([]),
            json!({}),
            json!(""),
            json!("NaN"),
            json!("-1e308"),
            json!("\0"),
            json!(1e300)
        ]),
        prop::sample::select(vec![i64::MIN, -1, 0, i64::MAX])
            .prop_flat_map(|n| prop::sample::select(vec![json!(n), json!(n.to_string())])),
        ".{0,12}".prop_map(Value::from),
    ];
    (prop::collection::vec((any::<Index>(), awkward), 0..4), prop::option::weighted(0.1, any::<Index>())).prop_map(
        move |(edits, cut)| {
            let mut value: Value = serde_json::from_str(json).expect("a valid sample");
            for (place, replacement) in edits {
                let mut leaves = leaves(&mut value);
                if !leaves.is_empty() {
                    **place.get_mut(&mut leaves) = replacement;
                }
            }
            let mut bytes = value.to_string().into_bytes();
            bytes.truncate(cut.map_or(usize::MAX, |cut| cut.index(bytes.len())));
            bytes
        },
    )
}
