//! Reports going out.

use inquest::domain::hmac_sha256;

use crate::support::*;

on_both_databases!(
    a_webhook_is_signed_routed_and_retried_under_one_id,
    slack_gets_text_as_text_and_a_storm_or_a_backfill_as_a_digest,
    channels_at_one_address_each_deliver_their_own_reports,
    what_was_pending_follows_a_channel_to_its_new_address,
);

async fn a_webhook_is_signed_routed_and_retried_under_one_id(stack: &Stack, database: Database) {
    let (url, received) = receiver(1).await;
    let channel = json!({"kind": "webhook", "url": url, "secret": "signing-1", "min_severity": "error", "matchers": ["team=db"], "bearer_token": "door-1"});
    let inquest = stack.start("serve", &[&json!({"database": {"url": database.url}, "notify": [channel]})]).await;
    for (severity, team) in [("warning", "db"), ("critical", "web"), ("critical", "db")] {
        inquest.investigate(json!({"rule": severity, "severity": severity, "labels": {"team": team}})).await;
    }
    wait("an empty outbox", async || database.count("outbox").await == 0).await;
    let [(first, _), (headers, body)] = &received.all()[..] else { panic!("{} deliveries", received.count()) };
    let signature = hmac_sha256(b"signing-1", &[headers["x-inquest-timestamp"].as_bytes(), b".", body.as_bytes()]);
    assert_eq!(
        (&headers["x-inquest-delivery"], headers["x-inquest-signature"].to_str().unwrap()),
        (&first["x-inquest-delivery"], &*format!("sha256={signature}"))
    );
    let event: Value = body.parse().unwrap();
    assert_eq!(
        (&event["event"], &event["incident"]["id"], text(&event["url"])),
        (&json!("report.ready"), &json!(3), &*format!("{}/alerts/incidents/3", inquest.url))
    );
    assert_eq!(headers["authorization"], "Bearer door-1");
}

async fn slack_gets_text_as_text_and_a_storm_or_a_backfill_as_a_digest(stack: &Stack, database: Database) {
    let (url, received) = receiver(0).await;
    let hostile = format!("<!channel> @here <http://e.example|click> {}", "&".repeat(1400));
    let model = Model::playing(vec![say("x")], json!({"root_cause": hostile, "pinpointed_target": {"service": "ghost"}, "evidence": [{"step": 1, "quote": hostile}]})).await;
    let settings = json!({"database": {"url": database.url}, "notify": [{"kind": "slack", "url": format!("{url}/slack")}], "investigator": {"max_concurrent": 50}});
    let inquest = stack.start("serve", &[&model.config(), &settings]).await;
    inquest.fire(json!({"rule": hostile})).await;
    let (_, first) = until("a message", async || received.all().pop()).await;
    assert!(
        first.contains("&lt;!channel&gt;")
            && !first.contains("<!")
            && !first.contains("@here")
            && !first.contains("<http://e"),
        "{first}"
    );
    assert!(
        first.contains("Patient zero (unverified): ghost")
            && first.contains("Confidence: 20%")
            && first.contains("/alerts/incidents/1|")
    );

    let drain = async || {
        database.execute("DELETE FROM channels").await;
        wait("an empty outbox", async || database.count("outbox").await == 0).await;
    };
    inquest.burst("Storm", 40).await;
    inquest.until_count("ready", 41).await;
    assert!(received.count() <= 3);
    drain().await;
    let before = received.count();
    assert!(before <= 4 && received.all().iter().any(|(_, body)| body.contains("new reports")));

    database.execute("UPDATE incidents SET engine = 'computed'").await;
    assert_eq!(stack.cli(&inquest.config, &["retrigger", "--computed", "--wait"]).await.0, 0);
    drain().await;
    assert!(received.count() == before + 1 && received.all()[before].1.contains("41 new reports"));
}

async fn channels_at_one_address_each_deliver_their_own_reports(stack: &Stack, database: Database) {
    let (url, received) = receiver(0).await;
    let channel = |team: &str| json!({"kind": "webhook", "url": url, "bearer_token": team, "matchers": [format!("team=~{team}|both")]});
    let settings = json!({"database": {"url": database.url}, "notify": [channel("db"), channel("web")]});
    let inquest = stack.start("serve", &[&settings]).await;
    for (n, team) in ["db", "web"].repeat(6).into_iter().chain(["both"]).enumerate() {
        inquest.investigate(json!({"rule": format!("Rule{n}"), "labels": {"team": team}})).await;
    }
    wait("an empty outbox", async || database.count("outbox").await == 0).await;
    let mut ids = std::collections::BTreeSet::new();
    for (headers, body) in received.all() {
        let event: Value = body.parse().unwrap();
        let team = text(&event["incident"]["labels"]["team"]);
        assert!(team == "both" || headers["authorization"] == format!("Bearer {team}"), "{team}: {headers:?}");
        ids.insert(event["delivery_id"].to_string());
    }
    assert_eq!((received.count(), ids.len()), (14, 14));
}

async fn what_was_pending_follows_a_channel_to_its_new_address(stack: &Stack, database: Database) {
    let ((old, tried), (new, received), (other, served)) =
        (receiver(usize::MAX).await, receiver(0).await, receiver(0).await);
    let settings = |url: &str| json!({"database": {"url": database.url}, "notify": [{"kind": "webhook", "url": url}, {"kind": "webhook", "url": other}]});
    let mut before = stack.start("serve", &[&settings(&old)]).await;
    before.investigate(json!({"rule": "Slow"})).await;
    wait("the first attempts", async || tried.count() > 0 && database.count("outbox").await == 1).await;
    before.process.end(Signal::SIGTERM).await;

    let _after = stack.start("serve", &[&settings(&new)]).await;
    wait("an empty outbox", async || database.count("outbox").await == 0).await;
    assert_eq!((received.count(), served.count()), (1, 1));
    assert_eq!(received.all()[0].0["x-inquest-delivery"], tried.all()[0].0["x-inquest-delivery"]);
}
