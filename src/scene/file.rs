//! Scenes and their parts as bytes: JSON, compressed with Zstandard.

use std::io::{BufWriter, Read};

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{Reading, Scene};
use crate::domain::{Feedback, lenient};

const FORMAT: u32 = 1;
/// Zstandard's fastest standard level, since a report waits for its scene.
const LEVEL: i32 = 1;
const BUFFER: usize = 64 << 10;
/// In bytes, compressed. The sources' budgets keep a reading far below it.
const LARGEST_READING: usize = 32 << 20;
/// In bytes of JSON.
const LARGEST: u64 = 256 << 20;

#[derive(Debug, thiserror::Error)]
pub enum SceneError {
    #[error("it is not a scene as `inquest export` writes them: {0}")]
    Unreadable(String),
    #[error("it has format {0}, and this inquest reads up to {FORMAT}: upgrade inquest")]
    Newer(u32),
    #[error("it holds more than the limit of {} MiB", LARGEST >> 20)]
    TooLarge,
}

/// What `inquest export` writes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SceneFile {
    pub verdict: Option<Feedback>,
    pub scene: Scene,
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    format: u32,
    content: T,
}

pub fn pack(content: &impl Serialize) -> Vec<u8> {
    let write = || {
        let mut packed = BufWriter::with_capacity(BUFFER, zstd::Encoder::new(Vec::new(), LEVEL)?);
        serde_json::to_writer(&mut packed, &Versioned { format: FORMAT, content })?;
        packed.into_inner().map_err(std::io::Error::from)?.finish()
    };
    write().expect("a scene has string keys, and memory takes any write")
}

/// A reading as it is stored. Its history comes last, so the rest can be packed while that is still being read.
pub struct PackedReading {
    pub content: Vec<u8>,
    /// Empty where `content` is all there is.
    pub history: Vec<u8>,
}

impl PackedReading {
    pub fn of(reading: &Reading) -> Self {
        let mut content = pack(reading);
        if content.len() > LARGEST_READING {
            let gap = Some(format!("it was larger than the {} MiB that are stored", LARGEST_READING >> 20));
            content =
                pack(&Reading { source: reading.source.clone(), window: reading.window, gap, ..Reading::default() });
        }
        Self { content, history: Vec::new() }
    }

    pub fn unpack(&self) -> Result<Reading, SceneError> {
        let mut reading: Reading = unpack(&self.content[..])?;
        if !self.history.is_empty() {
            reading.metrics.history = unpack(&self.history[..])?;
        }
        Ok(reading)
    }
}

/// Whether a file begins as a packed one does.
pub fn is_packed(path: &std::path::Path) -> bool {
    let mut first = [0; 4];
    let is_read = std::fs::File::open(path).and_then(|mut file| file.read_exact(&mut first)).is_ok();
    is_read && u32::from_le_bytes(first) == zstd::zstd_safe::MAGICNUMBER
}

pub fn unpack<T: DeserializeOwned>(packed: impl Read) -> Result<T, SceneError> {
    let mut json = Vec::new();
    let read = zstd::Decoder::new(packed).and_then(|unpacked| unpacked.take(LARGEST + 1).read_to_end(&mut json));
    if read.map_err(|error| SceneError::Unreadable(error.to_string()))? as u64 > LARGEST {
        return Err(SceneError::TooLarge);
    }
    match lenient::json(&json) {
        Ok(Versioned { format, content }) if format <= FORMAT => Ok(content),
        Ok(Versioned { format, .. }) => Err(SceneError::Newer(format)),
        Err(error) => match lenient::json::<Versioned<serde::de::IgnoredAny>>(&json) {
            Ok(Versioned { format, .. }) if format > FORMAT => Err(SceneError::Newer(format)),
            _ => Err(SceneError::Unreadable(error)),
        },
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::domain::Series;

    #[test]
    fn a_later_format_and_other_files_are_refused_by_name() {
        let later = zstd::encode_all(&br#"{"format": 2, "content": {"frames": []}}"#[..], LEVEL).unwrap();
        assert!(matches!(unpack::<SceneFile>(&later[..]), Err(SceneError::Newer(2))));
        assert!(matches!(unpack::<SceneFile>(&b"{}"[..]), Err(SceneError::Unreadable(_))));
    }

    proptest! {
        #[test]
        fn samples_come_back_to_the_last_bit(steps in prop::collection::vec((0..4_u32, prop::num::f64::NORMAL), 0..40)) {
            let samples = steps.iter().scan(1_800_000_000, |at, (step, value)| {
                *at += 15 * step;
                Some((*at, *value))
            });
            let series = Series { samples: samples.collect(), ..Series::default() };
            prop_assert_eq!(unpack::<Series>(&pack(&series)[..]).unwrap(), series);
        }
    }
}
