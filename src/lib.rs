//! inquest investigates alerts and names their patient zero. This library exists for the binary,
//! its tests and its benchmarks; docs/architecture.md maps the modules.

rust_i18n::i18n!("src/locales", fallback = "en");

mod agent;
pub mod app;
mod archive;
pub mod cli;
mod complaint;
pub mod config;
pub mod correlate;
pub mod domain;
mod gather;
mod health;
pub mod investigator;
pub mod knowledge;
mod llm;
mod manager;
#[cfg(test)]
mod mangle;
mod metrics;
mod net;
mod notify;
pub mod queue;
pub mod report;
pub mod scene;
mod sources;
pub mod store;
mod tools;
