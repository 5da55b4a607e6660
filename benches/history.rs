//! Reads at 10,000 incidents and at 1,000,000.

use std::time::Duration;

use inquest::{
    config::Config,
    domain::{Lane, Severity, Time},
    store::{Backfill, Bulk, Store},
};

use crate::{support::*, timed};

/// Copies of incident 1, one a minute going back, with its report. The newest 200 are still open.
async fn grow(database: &Database, from: u32, to: u32) {
    let at = format!("{} - CAST(n AS BIGINT) * 60000", Time::now().0);
    let fill = format!(
        "INSERT INTO incidents (id, fingerprint, rule, severity, service, alert, words, starts_at, fired_at, expires_at, resolved_at,
                                requested, settled, requested_at, state, engine, root_cause, top_suspect)
         WITH RECURSIVE numbers (n) AS (SELECT {from} UNION ALL SELECT n + 1 FROM numbers WHERE n + 1 < {to})
         SELECT 2000000 - n, 'f' || n, 'Rule' || n % 97, 3 + n % 3, 'service' || n % 89, alert, 'rule' || n % 97 || ' pod-' || n, {at}, {at}, expires_at,
                CASE WHEN n >= 200 THEN {at} END, 1, 1, {at}, CASE WHEN n % 50 = 7 AND n % 3 < 2 THEN 'skipped' ELSE 'ready' END, engine, root_cause, 'service' || n % 83
         FROM numbers, incidents WHERE id = 1;
         INSERT INTO investigation_reports (incident_id, generation, status, locale, worker_id, findings, created_at)
         SELECT id, 1, state, 'en', 'pod', (SELECT findings FROM investigation_reports WHERE incident_id = 1), fired_at
         FROM incidents WHERE id > 2000000 - {to} AND id <= 2000000 - {from}"
    );
    database.execute(&fill).await;
    database
        .execute(if database.server.is_some() { "VACUUM ANALYZE" } else { "PRAGMA wal_checkpoint(TRUNCATE)" })
        .await;
}

pub async fn run() {
    let stack = Stack::new().await;
    for (name, database) in [("SQLite", stack.sqlite().await), ("PostgreSQL", stack.postgres().await)] {
        let settings = json!({"database": {"url": database.url}});
        stack.start("serve", &[&settings]).await.investigate(json!({"rule": "First"})).await;
        let mut sizes = Vec::new();
        for (from, to) in [(0, 10_000), (10_000, 1_000_000)] {
            grow(&database, from, to).await;
            let (inquest, mut times) = (stack.start("serve", &[&settings]).await, Vec::new());
            for (what, path) in [
                ("list", "/v1/alerts/incidents"),
                ("filter", "/v1/alerts/incidents?rule=Rule5&severity=critical&limit=20"),
                ("filter by state", "/v1/alerts/incidents?state=skipped&status=open"),
                ("filter that finds nothing", "/v1/alerts/incidents?state=skipped&severity=info"),
                ("search", "/v1/alerts/incidents?q=rule42"),
                ("search that finds nothing", "/v1/alerts/incidents?q=nowhere"),
                ("report", &investigation(1_999_000)),
                ("list page", "/alerts/incidents"),
                ("incident page", "/alerts/incidents/1999000"),
            ] {
                times.push((
                    what,
                    timed(31, async || {
                        inquest.request("GET", path).send().await.unwrap().error_for_status().unwrap().bytes().await
                    })
                    .await,
                ));
            }
            let store = Store::open(&Config::load(Some(inquest.config.as_ref())).unwrap().database).await.unwrap();
            let terms = Backfill {
                since: Time::now() - Duration::from_secs(24 * 3600),
                limit: 100,
                floor: Severity::Warning,
                has_model: false,
            };
            times.push(("backfill scan", timed(31, async || store.backfill(terms).await.unwrap()).await));
            times.push((
                "reconciler scan",
                timed(31, async || {
                    (
                        store.owed(Lane::Live, Duration::ZERO, 256).await.unwrap(),
                        store.fleet().await.unwrap(),
                        store.age().await.unwrap(),
                    )
                })
                .await,
            ));
            let catch_up = async || {
                store.retrigger_in_bulk(Bulk::SkippedAndOpen, &Default::default(), Severity::Critical, 1).await.unwrap()
            };
            times.push(("catch-up scan", timed(31, catch_up).await));
            sizes.push(times);
        }
        for ((what, small), (_, large)) in sizes[0].iter().zip(&sizes[1]) {
            println!("{name}, {what}: {small:.2} ms at 10,000, {large:.2} ms at 1,000,000; ratio {:.1}", large / small);
        }
    }
}
