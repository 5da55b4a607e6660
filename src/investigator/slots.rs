//! A pod's concurrency cap.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::domain::Lane;

pub(super) struct Slots {
    pub cap: usize,
    free: Arc<Semaphore>,
}

impl Slots {
    pub fn new(cap: usize) -> Self {
        let cap = cap.min(Semaphore::MAX_PERMITS);
        Self { cap, free: Arc::new(Semaphore::new(cap)) }
    }

    pub fn busy(&self) -> usize {
        self.cap - self.free.available_permits()
    }

    /// How many work in this lane may take now.
    pub fn room_for(&self, lane: Lane) -> usize {
        self.free.available_permits().saturating_sub(lane.reserve(self.cap))
    }

    pub fn try_take(&self, lane: Lane) -> Option<OwnedSemaphorePermit> {
        let slot = self.free.clone().try_acquire_owned().ok()?;
        (self.free.available_permits() >= lane.reserve(self.cap)).then_some(slot)
    }
}
