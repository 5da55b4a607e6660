//! Wire formats, retries and routing.

use std::{
    sync::atomic::{AtomicUsize, Ordering},
    time::Duration,
};

use crate::support::*;

fn two_calls() -> Say {
    Say::Calls(vec![("get_incident_detail".into(), "{}".into()), ("list_changes".into(), "{}".into())])
}

#[tokio::test]
async fn every_wire_format_carries_an_investigation_across_a_restart() {
    for kind in ["openai", "openai-responses", "anthropic", "azure"] {
        let stack = Stack::new().await;
        let model = Model::playing(
            vec![two_calls(), call("expand_topology", json!({"service": "a"})).held(), say("The cache.")],
            json!({"root_cause": "Cache."}),
        )
        .await;
        let mut settings = merged(&[
            &model.config_as(&kind.replace("azure", "openai")),
            &json!({"investigator": {"shutdown_grace": "0s"}}),
        ]);
        if kind == "azure" {
            settings["providers"]["scripted"]["base_url"] =
                model.url.replace("/v1", "/openai/deployments/d?api-version=2024-10-21").into();
        }
        let mut inquest = stack.start("serve", &[&settings]).await;
        let id = inquest.fire(json!({"rule": "Slow"})).await;
        model.until_held(1).await;
        inquest.process.end(Signal::SIGTERM).await;
        model.release();
        let report = stack.start("serve", &[&settings]).await.settled(id).await;

        let asked = model.asked();
        assert_eq!(asked.iter().map(Asked::turn).collect::<Vec<_>>(), [0, 1, 1, 2, 0], "{kind}");
        assert_eq!(
            (&report["root_cause"], &report["tool_call_count"], &report["usage"]["cached_tokens"]),
            (&json!("Cache."), &json!(4), &json!(400)),
            "{kind}"
        );
        assert_eq!(asked[3].body.to_string().matches("cache_control").count(), if kind == "anthropic" { 2 } else { 0 });
    }
}

#[tokio::test]
async fn retry_after_is_honoured_within_the_deadline_and_permanent_errors_are_not_retried() {
    let quota = json!({"error": {"type": "insufficient_quota", "code": "credit_balance_exhausted"}});
    for (first, engine, requests) in [
        (Say::Error(429, json!({}), Some(1)), "model", 3),
        (Say::Error(429, json!({}), Some(3600)), "computed", 1),
        (Say::Error(429, quota, None), "computed", 1),
        (fail(400), "computed", 1),
    ] {
        let (stack, count) = (Stack::new().await, AtomicUsize::new(0));
        let model =
            Model::new(move |_| if count.fetch_add(1, Ordering::SeqCst) == 0 { first.clone() } else { say("Fine.") })
                .await;
        let inquest = stack.start("serve", &[&model.config()]).await;
        let report = inquest.investigate(json!({"rule": "Slow"})).await;
        let asked = model.asked();
        assert_eq!((text(&report["engine"]), asked.len()), (engine, requests));
        assert!(asked.get(1).is_none_or(|second| second.at - asked[0].at >= Duration::from_secs(1)));
        assert_eq!(inquest.metric(r#"inquest_provider_errors_total{provider="scripted"}"#).await, 1.0);
    }
}

#[tokio::test]
async fn options_that_a_server_refuses_are_changed_or_dropped() {
    let stack = Stack::new().await;
    let refuse = |message: &str| Say::Error(400, json!({"error": {"message": message}}), None);
    let model = Model::new(move |asked| match (asked.body.get("max_tokens"), asked.body.get("response_format")) {
        (Some(_), _) => refuse("Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."),
        (_, Some(_)) => refuse("This response_format type is unavailable now"),
        _ => say(json!({"root_cause": asked.body["reasoning_effort"]})),
    })
    .await;
    let inquest = stack
        .start(
            "serve",
            &[&model.config(), &json!({"providers": {"scripted": {"extra_body": {"reasoning_effort": "low"}}}})],
        )
        .await;
    assert_eq!(inquest.investigate(json!({"rule": "Slow"})).await["root_cause"], "low");
}

#[tokio::test]
async fn severity_picks_the_model_and_a_fallback_takes_over_what_was_found() {
    let stack = Stack::new().await;
    let main =
        Model::new(|asked| if asked.turn() == 0 && !asked.is_extraction() { two_calls() } else { fail(403) }).await;
    let spare = Model::playing(vec![say("From the spare.")], json!({"root_cause": "Spare."})).await;
    let settings = json!({
        "providers": {"spare": spare.config_as("anthropic")["providers"]["scripted"]},
        "models": {"fallback": "spare/org/model", "by_severity": {"critical": "scripted/large"}},
    });
    let inquest = stack.start("serve", &[&main.config(), &settings]).await;
    let report = inquest.investigate(json!({"rule": "Slow", "severity": "P1"})).await;
    assert_eq!(
        (&report["root_cause"], &report["model"], &report["tool_call_count"]),
        (&json!("Spare."), &json!("spare/org/model"), &json!(3))
    );
    assert_eq!(main.asked().iter().map(Asked::model).collect::<Vec<_>>(), ["large", "large", "summarizer"]);
    assert!(spare.asked()[0].prompt().contains("[step 3: list_changes"));
}
