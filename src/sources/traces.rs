//! What a store of traces must be able to do.

use std::time::Duration;

use async_trait::async_trait;

use super::Result;
use crate::domain::{Edge, Trace, Window};

/// Attributes in which a client span names the service that it calls.
pub(super) const PEER_KEYS: [&str; 3] = ["peer.service", "db.system.name", "db.system"];
pub(super) const NAMESPACE_KEYS: [&str; 2] = ["k8s.namespace.name", "service.namespace"];

#[derive(Debug, Clone, Default)]
pub struct TraceQuery {
    pub service: Option<String>,
    pub window: Window,
    pub errors_only: bool,
    pub slower_than: Option<Duration>,
    pub limit: usize,
}

#[async_trait]
pub trait TraceStore: Send + Sync {
    async fn search(&self, query: &TraceQuery) -> Result<Vec<Trace>>;

    /// How many traces one stretch of time is worth asking for.
    fn sample_size(&self) -> usize;

    /// The calls that the store keeps a list of.
    async fn calls(&self, _: Window) -> Result<Vec<Edge>> {
        Ok(Vec::new())
    }
}
