//! Types and pure rules. This module imports no other.

pub mod cluster;
pub mod episode;
mod incident;
mod labels;
pub mod lenient;
mod locale;
mod redact;
pub mod replicas;
mod report;
mod runs;
mod severity;
mod signal;
mod suspects;
mod target;
mod telemetry;
pub mod text;
mod time;
mod trail;
mod verdict;

pub use incident::*;
pub use labels::*;
pub use locale::*;
pub use redact::*;
pub use report::*;
pub use severity::*;
pub use signal::*;
pub use suspects::*;
pub use target::*;
pub use telemetry::*;
pub use time::*;
pub use trail::*;
pub use verdict::*;
