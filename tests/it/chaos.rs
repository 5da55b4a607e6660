//! Seeded random faults against 2 managers, 3 investigators, PostgreSQL and Redis.
//! `CHAOS="INCIDENTS FAULTS SEED"` sets the size; the full form is `CHAOS="1000 60 1"`.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use rand::{RngExt, SeedableRng, rngs::StdRng, seq::SliceRandom};
use tokio::time::sleep;

use crate::support::*;

/// The database itself records every write that its row's owner did not make, and every ending.
const AUDIT: &str = "
    CREATE TABLE stale_writes (incident_id BIGINT);
    CREATE TABLE endings (incident_id BIGINT, generation BIGINT);
    CREATE FUNCTION audit_step() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        INSERT INTO stale_writes SELECT incident_id FROM investigation_reports
        WHERE incident_id = NEW.incident_id AND generation = NEW.generation AND (fence <> NEW.fence OR status <> 'running');
        RETURN NEW;
    END $$;
    CREATE FUNCTION audit_report() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        IF OLD.status <> 'running' THEN INSERT INTO stale_writes VALUES (NEW.incident_id); END IF;
        IF NEW.status IN ('ready', 'failed') THEN INSERT INTO endings VALUES (NEW.incident_id, NEW.generation); END IF;
        RETURN NEW;
    END $$;
    CREATE TRIGGER audit BEFORE INSERT ON chat_messages FOR EACH ROW EXECUTE FUNCTION audit_step();
    CREATE TRIGGER audit BEFORE UPDATE OF status ON investigation_reports FOR EACH ROW EXECUTE FUNCTION audit_report();";

const FAULTS: [&str; 11] =
    ["kill", "kill", "pause", "pause", "term", "kill manager", "flush", "redis", "postgres", "provider", "failover"];

/// The marks that the model puts in its turns, which are all different.
fn marks(text: &str) -> BTreeSet<String> {
    text.match_indices("mark-").map(|(at, _)| text[at..at + 13].to_owned()).collect()
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs servers: tests/run"]
async fn no_incident_is_lost_stuck_or_reported_twice_under_random_faults() {
    let size = std::env::var("CHAOS").unwrap_or("120 11 1".into());
    let [incidents, faults, seed] = size.split_whitespace().map(|n| n.parse().unwrap()).collect::<Vec<usize>>()[..]
    else {
        panic!("CHAOS={size}")
    };
    let stack = Stack::alone().await;
    let (mut redis, mut database, (hook, delivered)) = (stack.redis().await, stack.postgres().await, receiver(0).await);
    let (is_failing, turns) = (Arc::new(AtomicBool::new(false)), AtomicUsize::new(0));
    let failing = is_failing.clone();
    let model = Model::new(move |asked| {
        let number = turns.fetch_add(1, SeqCst);
        let reply = match asked.turn() {
            _ if failing.load(SeqCst) => fail(503),
            0..3 if !asked.is_extraction() => call("list_changes", json!({"service": format!("mark-{number:08}")})),
            _ => say("The cache."),
        };
        Say::After(Duration::from_millis(40 + number as u64 * 37 % 200), reply.into())
    })
    .await;
    let limits = json!({"investigator": {"lease": "2s", "shutdown_grace": "200ms", "max_concurrent": 8, "catch_up": true}, "budget": {"daily_tokens": 1_000_000_000}});
    let relays = [Relay::to(&database.url).await, Relay::to(&redis.0.url).await];
    let settings = merged(&[
        &json!({"database": {"url": relays[0].url}, "queue": {"redis_url": relays[1].url}}),
        &model.config(),
        &limits,
        &json!({"notify": [{"kind": "webhook", "url": hook}]}),
    ]);
    let mut processes = Vec::new();
    for role in ["manager", "manager", "investigator", "investigator", "investigator"] {
        processes.push(stack.start(role, &[&settings]).await);
    }
    database.execute(AUDIT).await;

    let (managers, injected) = ([processes[0].url.clone(), processes[1].url.clone()], AtomicUsize::new(0));
    let send_alerts = async {
        let (client, started, mut accepted) = (client(), now(), BTreeSet::new());
        for n in 0..incidents {
            wait("the next fault", async || n * faults / incidents <= injected.load(SeqCst)).await;
            let body = json!({"alerts": [alert(json!({"alertname": format!("Rule{n}")}), started)]});
            let mut attempt = n;
            let id = until("a 202", async || {
                attempt += 1;
                send(client.post(format!("{}/v1/alerts/webhook", managers[attempt % 2])).json(&body)).await.1["incidents"][0].as_i64()
            })
            .await;
            accepted.insert(id);
            if n % 10 == 9 {
                send(client.post(format!("{}{}", managers[n % 4 / 2], investigation(id - 3)))).await;
            }
            sleep(Duration::from_millis(100)).await;
        }
        accepted
    };
    let inject_faults = async {
        let (mut random, mut deck) = (StdRng::seed_from_u64(seed as u64), FAULTS);
        for count in 0..faults {
            if count % deck.len() == 0 {
                deck.shuffle(&mut random);
            }
            sleep(Duration::from_millis(random.random_range(300..900))).await;
            let (fault, length) = (deck[count % deck.len()], Duration::from_millis(random.random_range(200..1500)));
            let victim = &mut processes
                [if fault == "kill manager" { random.random_range(0..2) } else { random.random_range(2..5) }]
            .process;
            match fault {
                "pause" => {
                    victim.signal(Signal::SIGSTOP);
                    sleep(Duration::from_secs(2) + length).await;
                    victim.signal(Signal::SIGCONT);
                }
                "failover" => relays.iter().for_each(Relay::fail_over),
                "flush" => drop(redis.call(&["FLUSHALL"]).await),
                "redis" => {
                    redis.0.process.end(Signal::SIGKILL).await;
                    sleep(length).await;
                    redis.start_again().await;
                }
                "postgres" => {
                    database.stop().await;
                    sleep(length).await;
                    database.start_again().await;
                }
                "provider" => {
                    is_failing.store(true, SeqCst);
                    sleep(2 * length).await;
                    is_failing.store(false, SeqCst);
                }
                _ => {
                    victim.end(if fault == "term" { Signal::SIGTERM } else { Signal::SIGKILL }).await;
                    victim.start_again();
                }
            }
            for process in &mut processes {
                process.ready().await;
            }
            injected.fetch_add(1, SeqCst);
        }
    };
    let (accepted, ()) = tokio::join!(send_alerts, inject_faults);
    let unfinished = "incidents WHERE requested > settled OR state NOT IN ('ready', 'failed')";
    until_within(Duration::from_secs(300), "every incident to end", async || {
        (database.count(unfinished).await + database.count("outbox").await == 0).then_some(())
    })
    .await;

    let mut stored: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
    let trails =
        "SELECT rule || ' ' || message FROM chat_messages JOIN incidents ON id = incident_id WHERE role = 'assistant'";
    for row in database.column::<String>(trails).await {
        stored.entry(row.split(' ').next().unwrap().into()).or_default().extend(marks(&row));
    }
    let asked = model.asked();
    let builds_on_unstored_turn = |asked: &&Asked| {
        !marks(&asked.body.to_string()).is_subset(stored.get(asked.rule()).unwrap_or(&BTreeSet::new()))
    };
    let deliveries: BTreeSet<_> =
        delivered.all().iter().map(|(headers, _)| headers["x-inquest-delivery"].as_bytes().to_vec()).collect();
    let endings = database.count("endings").await;
    let found = json!({
        "lost": incidents as i64 - database.count("incidents WHERE EXISTS (SELECT 1 FROM endings WHERE incident_id = id AND generation = requested)").await,
        "opened twice": database.count("incidents").await - accepted.len() as i64,
        "reported twice": endings - database.count("(SELECT DISTINCT * FROM endings) AS once").await,
        "stale writes": database.count("stale_writes").await,
        "forked trails": asked.iter().filter(|asked| !asked.is_extraction()).filter(builds_on_unstored_turn).count(),
        "failed, beyond one in twenty": (database.count("incidents WHERE state = 'failed'").await - incidents as i64 / 20).max(0),
        "stuck": database.count("investigation_reports WHERE status = 'running'").await,
        "not notified": endings - deliveries.len() as i64,
    });
    let (resumed, failed) = (
        database.count("investigation_reports WHERE fence > 1").await,
        database.count("incidents WHERE state = 'failed'").await,
    );
    println!(
        "{incidents} incidents, {faults} faults, {resumed} runs resumed, {failed} failed, {} model requests: {found}",
        asked.len()
    );
    assert!(resumed > 0 && found.as_object().unwrap().values().all(|count| count == 0), "{found}");
}
