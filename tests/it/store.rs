//! The transitions and their races, on both databases.

use std::time::Duration;

use futures::future::join_all;
use inquest::{
    app::App,
    config::Config,
    domain::{
        Alert, Findings, IncidentId, Job, Lane, Locale, Message, Reason, ReportStatus, Retrigger, Severity, Time,
        episode::{Notice, Sender},
    },
    investigator::{Leases, Stop},
    store::{Backfill, Claim, Claimant, Filter, Lease, Outcome, Release, Retriggered, Store, Tokens, Written},
};

use crate::support::*;

on_both_databases!(
    processes_that_start_together_migrate_once,
    the_same_alert_from_two_managers_is_one_incident,
    a_job_that_is_delivered_many_times_is_claimed_once,
    pods_that_compete_for_the_fleets_last_slot_get_one,
    an_owner_whose_lease_was_taken_can_write_nothing,
    a_retrigger_that_races_a_finish_or_another_is_never_lost,
    an_inbox_entry_that_is_handled_twice_retriggers_once,
    a_run_that_panics_every_time_fails_at_the_third_crash,
    pods_that_boot_together_backfill_once,
    reservations_together_never_pass_the_budget,
    lists_filter_search_and_page,
    silence_closes_an_incident_and_retention_deletes_only_what_is_over,
);

fn config(database: &Database) -> Config {
    Config::from_layers("", &format!("database.url = {:?}", database.url), []).unwrap()
}

async fn open(database: &Database) -> Store {
    Store::open(&config(database).database).await.unwrap()
}

fn firing(rule: &str) -> Notice {
    let alert = Alert { rule: rule.into(), ..Alert::default() };
    Notice {
        sender: Sender::Webhook,
        fingerprint: rule.into(),
        resolved: false,
        starts_at: Some(Time::now()),
        ends_at: None,
        alert,
    }
}

async fn jobs(store: &Store, count: usize) -> Vec<Job> {
    store.accept(&(0..count).map(|n| firing(&format!("Rule{n}"))).collect::<Vec<_>>()).await.unwrap().jobs
}

fn pod(lease: Duration, fleet_cap: Option<usize>) -> Claimant {
    Claimant { worker_id: "pod".into(), lease, fleet_cap, has_model: true }
}

const LONG: Duration = Duration::from_secs(600);

async fn claim(store: &Store, job: Job, pod: Claimant) -> Option<Lease> {
    if let Claim::Won(lease) = store.claim(job, &Locale::default(), &pod).await.unwrap() { Some(lease) } else { None }
}

async fn finish(store: &Store, lease: Lease, cause: Option<&str>) -> bool {
    let findings = cause.map(|cause| Findings { root_cause: cause.into(), ..Findings::default() });
    let outcome =
        Outcome { findings, reason: Some(Reason::NoProvider), channels: vec!["chat".into()], ..Outcome::default() };
    store.finish_if_still_owner(lease, &outcome).await.unwrap().is_some()
}

async fn retrigger(store: &Store, job: Job, request_id: Option<&str>) -> i64 {
    match store.retrigger(job.incident_id, &Retrigger::default(), request_id, Severity::None).await.unwrap() {
        Retriggered::Requested(job) => job.generation,
        other => panic!("{other:?}"),
    }
}

async fn processes_that_start_together_migrate_once(_: &Stack, database: Database) {
    let stores = join_all((0..6).map(|_| open(&database))).await;
    assert!(stores.iter().all(|store| store.installation.id == stores[0].installation.id));
    assert_eq!(database.count("_sqlx_migrations").await, 2);
}

async fn the_same_alert_from_two_managers_is_one_incident(_: &Stack, database: Database) {
    let (stores, batch) = ([open(&database).await, open(&database).await], [firing("A"), firing("B")]);
    let twice = [batch.clone(), batch].concat();
    let accepted = join_all(stores.iter().cycle().take(8).map(|store| store.accept(&twice))).await;
    let ids = [1, 2, 1, 2].map(|id| Some(IncidentId(id)));
    assert!(accepted.iter().all(|accepted| accepted.as_ref().unwrap().incidents == ids));
    assert_eq!(accepted.iter().flatten().map(|accepted| accepted.jobs.len()).sum::<usize>(), 2);
}

async fn a_job_that_is_delivered_many_times_is_claimed_once(_: &Stack, database: Database) {
    let stores = [open(&database).await, open(&database).await];
    let job = jobs(&stores[0], 1).await[0];
    let won: Vec<_> = join_all(stores.iter().cycle().take(8).map(|store| claim(store, job, pod(LONG, None))))
        .await
        .into_iter()
        .flatten()
        .collect();
    assert_eq!(won.len(), 1);
    assert!(!stores[0].skip_if_unclaimed(job, 5, &Locale::default(), &pod(LONG, None)).await.unwrap());
    assert!(finish(&stores[0], won[0], Some("once")).await && !finish(&stores[0], won[0], Some("twice")).await);
    assert_eq!((claim(&stores[1], job, pod(LONG, None)).await, database.count("outbox").await), (None, 1));
}

async fn pods_that_compete_for_the_fleets_last_slot_get_one(_: &Stack, database: Database) {
    let stores = [open(&database).await, open(&database).await];
    let claims = jobs(&stores[0], 8)
        .await
        .into_iter()
        .zip(stores.iter().cycle())
        .map(|(job, store)| claim(store, job, pod(LONG, Some(3))));
    assert_eq!(join_all(claims).await.into_iter().flatten().count(), 3);
    assert_eq!(database.count("investigation_reports").await, 3);
}

async fn an_owner_whose_lease_was_taken_can_write_nothing(_: &Stack, database: Database) {
    let store = open(&database).await;
    let job = jobs(&store, 1).await[0];
    let paused = claim(&store, job, pod(Duration::from_millis(1), None)).await.unwrap();
    let heir = until("the lease to end", async || claim(&store, job, pod(LONG, None)).await).await;

    let step = [Message::default()];
    assert_eq!(store.append_if_still_owner(paused, 0, &step).await.unwrap(), Written::Stale);
    assert_eq!(store.open_trail_if_still_owner(paused, &Default::default(), &step).await.unwrap(), Written::Stale);
    assert!(!finish(&store, paused, Some("late")).await && !finish(&store, paused, None).await);
    store.release_if_still_owner(paused, Release::Crashed).await.unwrap();
    assert_eq!(store.renew(&[paused, heir], LONG).await.unwrap(), [heir]);
    assert_eq!(
        database.count("chat_messages").await
            + database.count("outbox").await
            + database.count("incidents WHERE settled > 0").await,
        0
    );
    assert!(finish(&store, heir, Some("right")).await);
}

async fn a_retrigger_that_races_a_finish_or_another_is_never_lost(_: &Stack, database: Database) {
    let (store, other) = (open(&database).await, open(&database).await);
    for job in jobs(&store, 20).await {
        let lease = claim(&store, job, pod(LONG, None)).await.unwrap();
        let (first, finished, second) = tokio::join!(
            retrigger(&other, job, None),
            finish(&store, lease, Some("old")),
            retrigger(&store, job, None)
        );
        let incident = store.incident(job.incident_id).await.unwrap().unwrap();
        let report = store.report(&incident, None).await.unwrap().unwrap();
        assert_eq!(
            (first + second, report.generation, report.status, report.previous.is_some()),
            (5, 3, ReportStatus::Pending, finished)
        );
        assert_eq!(incident.work.lane, if finished { Lane::Live } else { Lane::Admitted });
        assert_eq!(claim(&store, Job { generation: 2, ..job }, pod(LONG, None)).await, None);
        assert!(claim(&store, Job { generation: 3, ..job }, pod(LONG, None)).await.is_some());
    }
}

async fn an_inbox_entry_that_is_handled_twice_retriggers_once(_: &Stack, database: Database) {
    let store = open(&database).await;
    let job = jobs(&store, 1).await[0];
    assert_eq!(
        [
            retrigger(&store, job, Some("a")).await,
            retrigger(&store, job, Some("a")).await,
            retrigger(&store, job, Some("b")).await
        ],
        [2, 2, 3]
    );
}

async fn a_run_that_panics_every_time_fails_at_the_third_crash(stack: &Stack, database: Database) {
    let settings = format!("database.url = {:?}\nqueue.redis_url = 'redis://127.0.0.1:{}'", database.url, free_port());
    let app = App::open(Config::from_layers("", &settings, []).unwrap()).await.unwrap();
    let leases = Leases::new(app.clone());
    let job = jobs(&app.store, 1).await[0];
    // Handing over is no crash.
    for _ in 0..5 {
        app.store
            .release_if_still_owner(claim(&app.store, job, pod(LONG, None)).await.unwrap(), Release::HandedOver)
            .await
            .unwrap();
    }
    for _ in 0..3 {
        let lease = claim(&app.store, job, pod(LONG, None)).await.unwrap();
        let held = leases.hold(lease, tokio::time::Instant::now(), async { panic!("a bug in the run") });
        assert_eq!(held.await, Err(Stop::Panicked));
    }
    let report = stack.start("serve", &[&json!({"database": {"url": database.url}})]).await.settled(1).await;
    assert_eq!(
        (&report["status"], &report["status_reason"]),
        (&json!("failed"), &json!("the run crashed three times"))
    );
}

async fn pods_that_boot_together_backfill_once(_: &Stack, database: Database) {
    let stores = [open(&database).await, open(&database).await];
    for job in jobs(&stores[0], 12).await {
        finish(&stores[0], claim(&stores[0], job, pod(LONG, None)).await.unwrap(), Some("computed")).await;
    }
    let terms = Backfill { since: Time(0), limit: 10, floor: Severity::Warning, has_model: true };
    assert_eq!(stores[0].backfill(Backfill { has_model: false, ..terms }).await.unwrap(), (0, 0));
    let mut taken: Vec<_> =
        join_all(stores.iter().map(|store| store.backfill(terms))).await.into_iter().flatten().collect();
    taken.sort_unstable();
    assert_eq!(taken, [(0, 2), (10, 2)]);
    assert_eq!(stores[0].backfill_settled_since(terms, Time(0)).await.unwrap(), 2);
    assert_eq!(stores[0].owed(Lane::Backfill, Duration::ZERO, 100).await.unwrap().len(), 12);
}

async fn reservations_together_never_pass_the_budget(_: &Stack, database: Database) {
    let stores = [open(&database).await, open(&database).await];
    assert_eq!(stores[0].reserve_tokens(2000..=3000, 1000, Tokens::default()).await.unwrap(), None);
    let grants =
        join_all(stores.iter().cycle().take(8).map(|store| store.reserve_tokens(50..=300, 1000, Tokens::default())))
            .await;
    let mut grants: Vec<_> = grants.into_iter().flat_map(Result::unwrap).collect();
    grants.sort_by_key(|grant| grant.count);
    assert_eq!(grants.iter().map(|grant| grant.count).collect::<Vec<_>>(), [100, 300, 300, 300]);
    let tokens = |count| Tokens { count, ..grants[0] };
    assert_eq!(stores[0].reserve_tokens(50..=300, 1000, tokens(70)).await.unwrap(), Some(tokens(70)));
    stores[0].return_tokens(tokens(400)).await.unwrap();
    assert_eq!(stores[0].tokens_today().await.unwrap(), 600);
}

async fn lists_filter_search_and_page(_: &Stack, database: Database) {
    let store = open(&database).await;
    let mut batch = ["Disk 100% full", "Disk_full", "磁盘 \"满\"", "Überlast"].map(firing);
    (batch[1].alert.severity, batch[2].resolved) = (Severity::Critical, true);
    store.accept(&batch).await.unwrap();
    let search = |q: &str| Filter { q: Some(q.into()), ..Filter::default() };
    for (filter, expected, next) in [
        (Filter { limit: Some(3), ..Filter::default() }, vec![4, 3, 2], Some(2)),
        (Filter { cursor: Some(2), ..Filter::default() }, vec![1], None),
        (search("FULL disk"), vec![2, 1], None),
        (search("100%"), vec![1], None),
        (search("k_f"), vec![2], None),
        (search("\"满\""), vec![3], None),
        (search("Überlast"), vec![4], None),
        (search("severity"), vec![], None),
        (search("' OR 1=1 --\0"), vec![], None),
        (
            Filter { severity: Some(Severity::Critical), rule: Some("Disk_full".into()), ..search("disk") },
            vec![2],
            None,
        ),
        (Filter { state: Some(ReportStatus::NotStarted), ..Filter::default() }, vec![3], None),
    ] {
        let page = store.incidents(&filter).await.unwrap();
        assert_eq!(
            (page.incidents.iter().map(|incident| incident.id.0).collect::<Vec<_>>(), page.next),
            (expected, next),
            "{filter:?}"
        );
    }
}

async fn silence_closes_an_incident_and_retention_deletes_only_what_is_over(_: &Stack, database: Database) {
    let store = open(&database).await;
    let batch = ["Over", "Open", "Owed"].map(firing);
    for job in &store.accept(&batch).await.unwrap().jobs[..2] {
        let lease = claim(&store, *job, pod(LONG, None)).await.unwrap();
        assert_eq!(store.append_if_still_owner(lease, 0, &[Message::default()]).await.unwrap(), Written::Yes);
        finish(&store, lease, Some("done")).await;
    }
    database.execute("UPDATE incidents SET expires_at = 5, fired_at = 1, requested_at = 1").await;
    store.age().await.unwrap();
    assert_eq!(database.count("incidents WHERE resolved_at = 5").await, 3);
    assert_eq!(store.accept(&batch[1..2]).await.unwrap().incidents, [Some(IncidentId(2))]);

    let settings = inquest::config::Database { retention: Some(LONG), ..config(&database).database };
    assert_eq!(store.prune(&settings).await.unwrap(), 1);
    assert_eq!(database.column::<String>("SELECT rule FROM incidents ORDER BY id").await, ["Open", "Owed"]);
    assert_eq!(database.count("chat_messages").await, 1);
}
