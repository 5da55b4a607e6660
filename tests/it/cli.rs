//! The commands.

use crate::support::*;

#[tokio::test]
async fn the_demo_names_its_real_child_process_and_leaves_nothing_behind() {
    let stack = Stack::alone().await;
    for (fault, kind) in [("cpu", "cpu"), ("memory", "memory")] {
        let (code, output) =
            stack.cli(&stack.config(&json!({})), &["demo", "--once", "--json", "--fault", fault]).await;
        assert_eq!(code, 0, "{output}");
        let report: Value = output.lines().next().unwrap().parse().unwrap();
        let target = &report["pinpointed_target"];
        assert_eq!(
            (text(&target["cmd"]), text(&report["suspects"][0]["signals"][0]["kind"])),
            (&*format!("inquest misbehave {fault}"), kind),
            "{report}"
        );
        assert!(
            output.contains(&format!("pid {}.", target["pid"]))
                && !std::path::Path::new(&format!("/proc/{}", target["pid"])).exists()
        );
    }
    assert!(!stack.path("inquest.db").exists());
}

#[tokio::test]
async fn the_demos_child_ends_with_its_parent() {
    let stack = Stack::new().await;
    let mut child = tokio::process::Command::from(stack.command(BINARY, "misbehave cpu"))
        .stdin(std::process::Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .unwrap();
    drop(child.stdin.take());
    assert!(until("the child", async || child.try_wait().unwrap()).await.success());
}

#[tokio::test]
async fn the_host_source_serves_only_alerts_about_this_host() {
    let stack = Stack::new().await;
    let inquest = stack.start("serve", &[&json!({"sources": {"host": {"names": ["me"]}}})]).await;
    assert_eq!(inquest.investigate(json!({"rule": "A", "device_id": "me"})).await["sources"], json!(["host"]));
    assert_eq!(inquest.investigate(json!({"rule": "A", "device_id": "other"})).await["sources"], json!([]));
}

#[tokio::test]
async fn list_show_and_retrigger_read_well_and_keep_escape_codes_out() {
    let stack = Stack::new().await;
    let empty = stack.config(&json!({}));
    assert!(
        stack.cli(&empty, &["list"]).await.1.contains("there is no database") && !stack.path("inquest.db").exists()
    );
    let model = Model::playing(
        vec![say("x")],
        json!({"root_cause": "The \u{1b}[2J cache.", "suggested_actions": [{"label": "Look", "command": "ls\u{7}"}]}),
    )
    .await;
    let inquest = stack.start("serve", &[&model.config()]).await;
    let report = inquest.investigate(json!({"rule": "Slow\u{1b}[31m"})).await;
    for (arguments, code, expected) in [
        (&["list", "cache", "--state", "ready"][..], 0, "warning   open    ready   Slow [31m  -      The [2J cache."),
        (&["list", "nothing"], 0, "No incidents."),
        (&["show", "1"], 0, "Root cause\n  The [2J cache.\n"),
        (&["show", "2"], 1, "there is no incident 2"),
        (&["show", "one"], 2, "invalid value"),
        (&["retrigger"], 2, "required"),
    ] {
        let (got, output) = stack.cli(&inquest.config, arguments).await;
        assert!(
            got == code && output.contains(expected) && !output.contains(['\u{1b}', '\u{7}']),
            "{arguments:?}: {got} {output}"
        );
    }
    assert_eq!(stack.cli(&inquest.config, &["show", "1", "--json"]).await.1.parse::<Value>().unwrap(), report);
    let (code, output) = stack.cli(&inquest.config, &["retrigger", "1", "--wait", "--locale", "fr"]).await;
    assert!(code == 0 && output.contains("Cause racine") && output.contains("step 1: correlate_incident"), "{output}");
}

#[tokio::test]
async fn doctor_says_what_works_and_how_to_mend_the_rest() {
    let stack = Stack::new().await;
    let model =
        Model::new(
            |asked| if asked.model() == "worker" && asked.turn() == 0 { call("ping", json!({})) } else { say("done") },
        )
        .await;
    let (loki, closed) = (Loki::new().await, free_port());
    let (code, output) = stack.cli(&stack.config(&merged(&[&model.config(), &loki.config()])), &["doctor"]).await;
    assert!(
        code == 0 && output.contains("ok    model scripted/worker: called a tool") && output.contains("ok    loki"),
        "{output}"
    );

    let broken = json!({
        "database": {"url": format!("postgres://me:hunter22@127.0.0.1:{closed}/x")},
        "queue": {"redis_url": format!("redis://:hunter22@127.0.0.1:{closed}")},
        "sources": {"loki": {"url": loki.url}, "prometheus": {"url": loki.url}},
        "models": {"investigator": "scripted/no-tools"},
        "mcp": {"kube": {"command": ["no-such-program"], "read_only_tools": ["get"]}},
    });
    let (code, output) = stack.cli(&stack.config(&merged(&[&model.config(), &broken])), &["doctor"]).await;
    for expected in [
        "FAIL  database",
        "FAIL  redis",
        "Nothing answers at that address",
        "X-Scope-OrgID",
        "path prefix",
        "did not call a tool",
        "can't start no-such-program",
        "6 of the checks failed",
    ] {
        assert!(code == 1 && output.contains(expected) && !output.contains("hunter22"), "no `{expected}` in {output}");
    }
}
