//! Writes samples as runs of `[first time, step, [values]]`, since they mostly lie on a grid.

use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

use super::Sample;

struct Values<'a>(&'a [Sample]);

impl Serialize for Values<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.iter().map(|sample| sample.1))
    }
}

pub fn serialize<S: Serializer>(mut samples: &[Sample], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(std::iter::from_fn(|| {
        let start = samples.first()?.0;
        let step = samples.get(1).map_or(0, |second| second.0 - start);
        let length = 1 + samples.windows(2).take_while(|pair| pair[1].0 - pair[0].0 == step).count();
        Some((start, step, Values(samples.split_off(..length)?)))
    }))
}

pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Sample>, D::Error> {
    let runs = Vec::<(u32, u32, Vec<f64>)>::deserialize(deserializer)?;
    let mut samples = Vec::with_capacity(runs.iter().map(|(.., values)| values.len()).sum());
    for (start, step, values) in runs {
        samples
            .extend((0..).zip(values).map(|(place, value)| (start.saturating_add(step.saturating_mul(place)), value)));
    }
    if samples.is_sorted_by_key(|sample| sample.0) {
        Ok(samples)
    } else {
        Err(D::Error::custom("samples are out of order"))
    }
}
