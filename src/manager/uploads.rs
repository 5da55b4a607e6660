//! Reads senders' bodies within a fixed amount of memory, so that no sender can shut the others out.
//!
//! A body is charged for the bytes that have come, and not for those that it announces. Small ones have room of their
//! own. When large ones run out of room, those that are slow to arrive give way.

use std::{sync::Arc, time::Duration};

use axum::{
    body::{Body, BodyDataStream, Bytes},
    extract::{FromRef, FromRequest, Request},
    http::header::CONTENT_ENCODING,
};
use axum_extra::headers::{ContentLength, HeaderMapExt};
use futures::StreamExt;
use tokio::{
    sync::{Notify, OwnedSemaphorePermit, Semaphore},
    time::{sleep, timeout},
};

use super::error::ApiError;

/// After decompression.
const BODY_LIMIT: usize = 8 << 20;
/// No more than the buffers that any connection has.
const SMALL: usize = 64 << 10;
const ROOM_FOR_SMALL: usize = 16 << 20;
/// What a request costs besides its body.
const OVERHEAD: usize = 8 << 10;
const ROOM_FOR_LARGE: usize = 64 << 20;
const SLOW: Duration = Duration::from_secs(2);
const WAIT_FOR_ROOM: Duration = Duration::from_secs(3);
const ASK_AGAIN: Duration = Duration::from_millis(100);
/// A sender that is still writing would see a broken connection in place of our refusal.
const DRAIN: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Uploads {
    small: Arc<Semaphore>,
    large: Arc<Semaphore>,
    crowded: Arc<Notify>,
}

/// A whole body, which holds its room until it is dropped.
pub struct Upload {
    pub bytes: Bytes,
    _room: OwnedSemaphorePermit,
}

impl Default for Uploads {
    fn default() -> Self {
        let [small, large] = [ROOM_FOR_SMALL, ROOM_FOR_LARGE].map(|bytes| Arc::new(Semaphore::new(bytes)));
        Self { small, large, crowded: Arc::default() }
    }
}

fn busy() -> ApiError {
    ApiError::unavailable("too many requests at once; try again")
}

fn too_large() -> ApiError {
    ApiError::too_large(format!("the body is larger than the limit of {} MiB", BODY_LIMIT >> 20))
}

impl Uploads {
    async fn read(&self, chunks: &mut BodyDataStream) -> Result<Upload, ApiError> {
        let (mut body, mut room) = (Vec::new(), self.room_for_large(0).await?);
        let mut must_give_way = std::pin::pin!(async {
            sleep(SLOW).await;
            self.crowded.notified().await;
        });
        loop {
            let chunk = tokio::select! {
                chunk = chunks.next() => chunk,
                () = &mut must_give_way, if room.num_permits() > 0 => return Err(busy()),
            };
            let Some(chunk) = chunk else { break };
            let chunk = chunk.map_err(|error| ApiError::bad_request(format!("the body can't be read: {error}")))?;
            let length = body.len() + chunk.len();
            if length > BODY_LIMIT {
                return Err(too_large());
            }
            if length > SMALL {
                room.merge(self.room_for_large(length - room.num_permits()).await?);
            }
            body.extend_from_slice(&chunk);
        }
        if body.len() <= SMALL {
            room = self.small.clone().try_acquire_many_owned((body.len() + OVERHEAD) as u32).map_err(|_| busy())?;
        }
        Ok(Upload { bytes: body.into(), _room: room })
    }

    async fn room_for_large(&self, bytes: usize) -> Result<OwnedSemaphorePermit, ApiError> {
        let ask = async {
            loop {
                if let Ok(room) = self.large.clone().try_acquire_many_owned(bytes as u32) {
                    return room;
                }
                self.crowded.notify_waiters();
                sleep(ASK_AGAIN).await;
            }
        };
        timeout(WAIT_FOR_ROOM, ask).await.map_err(|_| busy())
    }
}

impl<S: Sync> FromRequest<S> for Upload
where
    Uploads: FromRef<S>,
{
    type Rejection = ApiError;

    async fn from_request(request: Request<Body>, state: &S) -> Result<Self, ApiError> {
        // The encodings that we know are undone, and their header removed, before this.
        let is_encoded = request.headers().get(CONTENT_ENCODING).is_some_and(|encoding| encoding != "identity");
        let announced = request.headers().typed_get().map_or(0, |ContentLength(length)| length);
        let mut chunks = request.into_body().into_data_stream();
        let upload = match announced > BODY_LIMIT as u64 {
            true => Err(too_large()),
            false if is_encoded => Err(ApiError::unsupported_encoding("send the body plain, or as gzip or deflate")),
            false => Uploads::from_ref(state).read(&mut chunks).await,
        };
        if upload.is_err() {
            let _ = timeout(DRAIN, chunks.take_while(|chunk| std::future::ready(chunk.is_ok())).count()).await;
        }
        upload
    }
}
