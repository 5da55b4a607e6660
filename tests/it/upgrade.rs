//! What a released version stored opens whole.

use crate::support::*;

on_both_databases!(everything_in_a_database_of_format_1_is_still_there, work_that_format_1_left_unfinished_goes_on);

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/database-1");

/// Restores the dump, and returns what the version that wrote it answered, by path.
async fn restore(database: &Database) -> Value {
    let name = if database.server.is_some() { "postgres" } else { "sqlite" };
    let read = |ending: &str| std::fs::read_to_string(format!("{FIXTURES}/{name}.{ending}")).unwrap();
    if database.server.is_some() {
        database.execute(&read("sql")).await;
    } else {
        let created = Database { url: format!("{}?mode=rwc", database.url), server: None };
        created.execute(&format!("PRAGMA foreign_keys = OFF; {}", read("sql"))).await;
    }
    // The dump is older than any alert's silence may last.
    database.execute("UPDATE incidents SET expires_at = 9e12, recheck_at = NULL").await;
    read("json").parse().unwrap()
}

/// The places where `now` lacks or contradicts what `then` holds. New fields are no loss.
fn losses(place: &str, then: &Value, now: &Value) -> Vec<String> {
    match (then, now) {
        (Value::Object(fields), Value::Object(_)) => {
            fields.iter().flat_map(|(name, value)| losses(&format!("{place}.{name}"), value, &now[name])).collect()
        }
        (Value::Array(then), Value::Array(now)) if then.len() == now.len() => {
            then.iter().zip(now).flat_map(|(then, now)| losses(&format!("{place}[]"), then, now)).collect()
        }
        (Value::Number(_), Value::Number(_)) if (then.as_f64().unwrap() - now.as_f64().unwrap()).abs() < 1e-15 => {
            Vec::new()
        }
        _ if then == now => Vec::new(),
        _ => vec![format!("{place}: was {then}, is {now}")],
    }
}

async fn everything_in_a_database_of_format_1_is_still_there(stack: &Stack, database: Database) {
    let answers = restore(&database).await;
    // A manager alone leaves the unfinished run as it is.
    let no_redis = format!("redis://127.0.0.1:{}", free_port());
    let manager =
        stack.start("manager", &[&json!({"database": {"url": database.url}, "queue": {"redis_url": no_redis}})]).await;
    let answers = answers.as_object().unwrap();
    assert_eq!(answers.len(), 32);
    for (path, then) in answers {
        // Format 1 showed an incident's one verdict on every generation. It now stays with the one that it judged.
        let mut then = then.clone();
        if then["status"].is_string() && then["generation"].is_i64() && then["feedback"]["judged"] != then["root_cause"]
        {
            then["feedback"] = Value::Null;
        }
        assert_eq!(losses(path, &then, &manager.get(path).await), [""; 0]);
    }
    for id in 1..=10 {
        assert_eq!(manager.status(&format!("/alerts/incidents/{id}")).await, 200);
    }
    assert_eq!(manager.fire(json!({"rule": "Disk", "device_id": "db-1"})).await, 8);
    assert_eq!(manager.fire(json!({"rule": "New"})).await, 11);
}

async fn work_that_format_1_left_unfinished_goes_on(stack: &Stack, database: Database) {
    restore(&database).await;
    let (url, received) = receiver(0).await;
    let channel = json!({"kind": "webhook", "url": url, "matchers": ["alertname=Model"]});
    let inquest = stack.start("serve", &[&json!({"database": {"url": database.url}, "notify": [channel]})]).await;
    wait("the two notifications that were pending", async || received.count() == 2).await;
    let resumed = inquest.settled(9).await;
    assert_eq!(
        (text(&resumed["status"]), &resumed["generation"], text(&resumed["pinpointed_target"]["service"])),
        ("ready", &json!(1), "db")
    );
}
