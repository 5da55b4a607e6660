//! Requests that arrive during one commit share the next.

use tokio::sync::{mpsc, oneshot};

use super::error::ApiError;
use crate::{
    app::App,
    domain::{IncidentId, episode::Notice},
};

/// No more requests join a commit that has this many alerts.
const BATCH: usize = 2000;

type Ids = Vec<Option<IncidentId>>;

struct Waiting {
    notices: Vec<Notice>,
    answer: oneshot::Sender<Result<Ids, ApiError>>,
}

#[derive(Clone)]
pub struct Commits(mpsc::UnboundedSender<Waiting>);

impl Commits {
    pub fn start(app: App) -> Self {
        let (commits, mut waiting) = mpsc::unbounded_channel::<Waiting>();
        tokio::spawn(async move {
            while let Some(first) = waiting.recv().await {
                let (mut count, mut requests) = (first.notices.len(), vec![first]);
                while count < BATCH
                    && let Ok(next) = waiting.try_recv()
                {
                    count += next.notices.len();
                    requests.push(next);
                }
                commit(&app, requests).await;
            }
        });
        Self(commits)
    }

    /// The incident of each notice, once all are committed. Their jobs are pushed afterwards.
    pub async fn accept(&self, notices: Vec<Notice>) -> Result<Ids, ApiError> {
        let (answer, answered) = oneshot::channel();
        let _ = self.0.send(Waiting { notices, answer });
        answered.await.map_err(|_| ApiError::unavailable("shutting down; try again"))?
    }
}

async fn commit(app: &App, mut requests: Vec<Waiting>) {
    let counts: Vec<_> = requests.iter().map(|request| request.notices.len()).collect();
    let notices: Vec<_> = requests.iter_mut().flat_map(|request| std::mem::take(&mut request.notices)).collect();
    let accepted = match app.store.accept(&notices).await.map_err(ApiError::from) {
        Ok(accepted) => accepted,
        Err(error) => return requests.into_iter().for_each(|request| drop(request.answer.send(Err(error.clone())))),
    };
    let mut ids = accepted.incidents.into_iter();
    for (request, count) in requests.into_iter().zip(counts) {
        let _ = request.answer.send(Ok(ids.by_ref().take(count).collect()));
    }
    if !accepted.jobs.is_empty() {
        accepted.jobs.iter().for_each(|job| tracing::debug!(incident_id = job.incident_id.0, "incident opened"));
        let queue = app.queue.clone();
        tokio::spawn(async move { queue.push(&accepted.jobs).await });
    }
}
