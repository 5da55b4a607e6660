//! The pages, in real Chromium.

use crate::support::{browser::Browser, *};

const ENTER: &str = "\u{e007}";

async fn assert_accessible(browser: &Browser) {
    let axe =
        std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/web/node_modules/axe-core/axe.min.js"))
            .expect("axe-core; tests/run installs it");
    browser.run(&axe).await;
    for (scheme, width) in [("light", 1280), ("dark", 375)] {
        browser
            .devtools(
                "Emulation.setEmulatedMedia",
                json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]}),
            )
            .await;
        browser
            .devtools(
                "Emulation.setDeviceMetricsOverride",
                json!({"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": false}),
            )
            .await;
        let check = "return axe.run({preload: false}).then(r => r.violations.map(v => [v.id, v.nodes.map(n => n.html + n.failureSummary)]))";
        assert_eq!(browser.run(check).await, json!([]), "{scheme}");
        assert_eq!(browser.run("return document.documentElement.scrollWidth <= innerWidth").await, true);
    }
    browser.devtools("Emulation.clearDeviceMetricsOverride", json!({})).await;
}

#[tokio::test]
#[ignore = "needs servers: tests/run"]
async fn the_page_follows_a_run_live_and_its_buttons_work() {
    let stack = Stack::new().await;
    let (prometheus, browser) = (stack.prometheus(json!({})).await, stack.browser().await);
    prometheus.store(&shop(now())).await;
    let extraction = json!({
        "root_cause": "db is out of CPU.", "pinpointed_target": {"service": "db"}, "causal_chain": ["db is busy", "web waits"],
        "evidence": [{"step": 2, "quote": "cart → db"}, {"step": 2, "quote": "made up line"}], "suggested_actions": [{"label": "Look", "command": "top"}],
    });
    let model = Model::playing(
        vec![call("expand_topology", json!({"service": "web"})).held(), say("db is out of CPU.")],
        extraction,
    )
    .await;
    let inquest =
        stack.start("serve", &[&model.config(), &json!({"sources": {"prometheus": {"url": prometheus.url}}})]).await;
    browser.devtools("Emulation.setTimezoneOverride", json!({"timezoneId": "Asia/Seoul"})).await;
    browser.open(&inquest.url).await;
    browser.until_text("#rows", "/v1/alerts").await;
    assert_accessible(&browser).await;

    let mut fired = alert(json!({"alertname": "WebSlow", "service": "web", "instance": "web-1:80"}), now());
    fired["generatorURL"] = "http://prometheus.example/graph?g0.expr=request_latency_seconds+%3E+1".into();
    inquest.webhook(vec![fired]).await;
    browser.until_text("#rows", "WebSlow").await;
    browser.press("#incident-1", ENTER).await;
    browser.until_text("#cause", "Investigating…").await;
    browser.until_text("#suspects", "symptom of db").await;
    assert!(browser.text("#title").await.contains("GMT+9"));

    browser.press("#hint", "look at").await;
    let top = "return Math.round(document.querySelector('#suspects').getBoundingClientRect().top)";
    let before = browser
        .run(&format!(
            "window.sameLoad = true; document.querySelector('#step-1').open = true; scrollTo(0, 9999); {top}"
        ))
        .await;
    model.release();
    browser.until_text("#cause", "db is out of CPU.").await;
    assert!(
        browser.text("#trail").await.contains("expand_topology")
            && browser.text("#evidence").await.contains("unverified")
    );
    let kept =
        "return [window.sameLoad, scrollY > 0, document.querySelector('#step-1').open, document.activeElement.value]";
    assert_eq!((browser.run(kept).await, browser.run(top).await), (json!([true, true, true, "look at"]), before));
    assert_accessible(&browser).await;

    browser.press(".plot.large", "\u{e012}").await;
    assert!(browser.text(".cursor").await.contains(" s · "));
    browser.click("#evidence a").await;
    browser.until_text("#step-2", "Blast radius").await;
    browser
        .devtools("Browser.grantPermissions", json!({"permissions": ["clipboardReadWrite", "clipboardSanitizedWrite"]}))
        .await;
    browser.click("#copy-markdown").await;
    browser.until_text("#copy-markdown", "Copied").await;
    assert!(
        text(&browser.run("return navigator.clipboard.readText()").await)
            .contains("## Root cause\n\ndb is out of CPU.")
    );

    browser.press("#real-cause", "A backup").await;
    browser.click("#wrong").await;
    browser.until_text("[aria-pressed=true]", "Wrong").await;
    browser.click("nav a[lang=de]").await;
    browser.until_text("#again", "Erneut").await;
    browser.press("#hint", &format!("der Cache{ENTER}")).await;
    browser.until_text("#earlier", "Weitere Berichte").await;
    inquest.settled(1).await;
    let prompt = model.asked()[3].prompt().to_owned();
    assert!(
        prompt.contains("der Cache") && prompt.contains("A backup") && prompt.ends_with("German (de)."),
        "{prompt}"
    );
    assert_eq!(browser.errors().await, [Value::Null; 0]);
}

#[tokio::test]
#[ignore = "needs servers: tests/run"]
async fn hostile_text_stays_text() {
    const HOSTILE: &str = r#""'></pre></textarea><script>window.hit=1</script><img src=x onerror=window.hit=1> [a](javascript:window.hit=1) ![b](http://127.0.0.1:1/i)"#;
    let stack = Stack::new().await;
    let extraction = json!({"root_cause": HOSTILE, "pinpointed_target": {"cmd": HOSTILE}, "causal_chain": [HOSTILE], "evidence": [{"quote": HOSTILE}], "suggested_actions": [{"command": HOSTILE}]});
    let model = Model::playing(vec![call(HOSTILE, json!({"a": HOSTILE})), say(HOSTILE)], extraction).await;
    let (inquest, browser) = (stack.start("serve", &[&model.config()]).await, stack.browser().await);
    inquest
        .post("/v1/changes", &json!({"service": HOSTILE, "summary": HOSTILE, "url": "javascript:window.hit=1"}))
        .await;
    inquest.investigate(json!({"rule": HOSTILE, "summary": HOSTILE, "labels": {HOSTILE: "javascript:window.hit=1", "service": HOSTILE}})).await;
    inquest.post("/v1/alerts/incidents/1/feedback", &json!({"verdict": "wrong", "real_cause": HOSTILE})).await;
    for path in ["/alerts/incidents/1", "/alerts/incidents?q=%22%27%3E%3C/pre%3E"] {
        browser.open(&format!("{}{path}", inquest.url)).await;
        assert!(browser.text("main").await.contains("<script>window.hit=1</script>"));
        let found = "return [window.hit ?? 0, document.querySelectorAll('main :is(script, img, [onerror], a[href^=javascript])').length]";
        assert_eq!((browser.run(found).await, browser.errors().await), (json!([0, 0]), Vec::new()));
    }
}

#[tokio::test]
#[ignore = "needs servers: tests/run"]
async fn signing_in_gives_a_cookie_that_scripts_and_other_sites_cannot_use() {
    let stack = Stack::new().await;
    let (inquest, browser) =
        (stack.start("serve", &[&json!({"auth": {"token": "operator-1"}})]).await, stack.browser().await);
    inquest.investigate(json!({"rule": "Private"})).await;
    browser.open(&format!("{}/alerts/incidents/1", inquest.url)).await;
    browser.press("#token", &format!("wrong{ENTER}")).await;
    browser.until_text("main", "That is not the token").await;
    assert_accessible(&browser).await;
    browser.press("#token", &format!("operator-1{ENTER}")).await;
    browser.until_text("h1", "Private").await;
    assert_eq!(browser.run("return document.cookie").await, "");

    // Another port is the same site, so the browser does send the cookie along.
    let form =
        format!("<form method=post action='{}/alerts/incidents/1/retrigger'><button>Win</button></form>", inquest.url);
    browser.open(&serve(axum::Router::new().fallback(async move || axum::response::Html(form))).await).await;
    browser.click("button").await;
    browser.until_text("main", "other sites are refused").await;
    assert_eq!(inquest.report(1).await["generation"], 1);

    browser.open(&inquest.url).await;
    browser.click("header button").await;
    browser.until_text("h1", "Sign in").await;
    browser.open(&format!("{}/alerts/incidents/1", inquest.url)).await;
    assert_eq!(browser.text("h1").await, "Sign in");
}

#[tokio::test]
async fn without_a_script_each_state_says_why_and_what_to_do_in_the_readers_language() {
    let stack = Stack::new().await;
    let model = Model::slow().await;
    let settings =
        json!({"investigator": {"max_concurrent": 1}, "server": {"public_url": "https://ops.example/inquest/"}});
    let inquest = stack.start("serve", &[&model.config(), &settings]).await;
    inquest.investigate(json!({"rule": "Quiet", "severity": "info"})).await;
    inquest.fire(json!({"rule": "Running"})).await;
    model.until_held(1).await;
    inquest.burst("Storm", 6).await;
    inquest.until_count("skipped", 6).await;
    for (path, language, expected) in [
        ("/1", "en", "lower investigator.min_severity"),
        ("/2", "ja, ko;q=0.5, en;q=0.1", "조사 중…"),
        ("/3", "fr-CA", "limite de concurrence atteinte (1 enquêtes en cours)"),
        ("/3?lang=zh", "en", "已达到并发上限"),
        ("", "de", "Sturm aus 8 Alarmen"),
        ("?q=quiet&state=&severity=", "en", r#"href="/inquest/alerts/incidents/1""#),
        ("/99", "en", "there is no incident 99"),
    ] {
        let (_, page) =
            send(inquest.request("GET", &format!("/alerts/incidents{path}")).header("accept-language", language)).await;
        assert!(text(&page).contains(expected) && !text(&page).contains(">page."), "{path}: {page}");
    }
}
