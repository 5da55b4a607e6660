//! Gives firing incidents their model report once the provider that failed them is back.
//!
//! Running them again to find out would write a new report for each try, so a one-word request asks first.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::{
    app::App,
    complaint::Complaint,
    domain::{Message, Role},
    llm::{Meter, Models, Request},
    net,
    queue::Event,
    store,
};

const LOOK_EVERY: Duration = Duration::from_secs(2);
const FIRST_WAIT: Duration = Duration::from_secs(5);
const LONGEST_WAIT: Duration = Duration::from_secs(20);
const PROBE_TIMEOUT: Duration = Duration::from_secs(30);
/// After each comeback in a row, the next is held back by this much more.
const REST: Duration = Duration::from_secs(15);
const LONGEST_REST: Duration = Duration::from_secs(600);
/// Comebacks that are further apart than this are not in a row.
const CALM: Duration = Duration::from_secs(3600);

pub(super) async fn watch(app: &App, models: &Models) {
    let mut complaint = Complaint::new("can't look for incidents that wait for their provider");
    let mut rests = net::waits(REST, LONGEST_REST);
    while models.all().next().is_some() {
        let started = Instant::now();
        complaint.check(bring_back(app, models).await);
        if started.elapsed() > CALM {
            rests = net::waits(REST, LONGEST_REST);
        }
        sleep(rests.next().unwrap_or(REST)).await;
    }
}

/// Waits for an incident that a provider has failed, and then for the provider.
async fn bring_back(app: &App, models: &Models) -> store::Result<()> {
    loop {
        while !app.store.has_unserved().await? {
            sleep(LOOK_EVERY).await;
        }
        for wait in net::waits(FIRST_WAIT, LONGEST_WAIT) {
            sleep(wait).await;
            if !app.store.has_unserved().await? {
                break;
            }
            if any_answers(app, models).await {
                let requested = app.store.request_unserved().await?;
                tracing::info!(requested, "the provider is back");
                app.queue.announce(Event::Owed).await;
                return Ok(());
            }
        }
    }
}

async fn any_answers(app: &App, models: &Models) -> bool {
    let conversation =
        [Message::new(Role::System, "This is a connection test."), Message::new(Role::User, "Say done.")];
    let request = Request { conversation: &conversation, tools: &[], schema: None };
    let (mut meter, mut has_answer) = (Meter::new(&app.store, &app.config.budget, &[]), false);
    for model in models.all_investigators() {
        has_answer = has_answer || meter.ask(model, request, Instant::now() + PROBE_TIMEOUT).await.is_ok();
    }
    meter.close().await;
    has_answer
}
