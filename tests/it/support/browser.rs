//! Headless Chromium, through WebDriver.

use super::*;

pub struct Browser {
    _driver: Process,
    session: String,
}

impl Stack {
    pub async fn browser(&self) -> Browser {
        let port = free_port();
        let driver = self.spawn(self.command("chromedriver", &format!("--port={port}")));
        let url = format!("http://127.0.0.1:{port}");
        wait("chromedriver", async || send(client().get(format!("{url}/status"))).await.0 == 200).await;
        let flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update \
                     --disable-sync --disable-dev-shm-usage --window-size=1280,800";
        let mut flags: Vec<_> = flags.split_whitespace().map(String::from).collect();
        flags.push(format!("--user-data-dir={}", self.path(&format!("chromium-{port}")).display()));
        flags.push("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1".into());
        flags.extend(nix::unistd::geteuid().is_root().then(|| "--no-sandbox".into()));
        let wanted = json!({"capabilities": {"alwaysMatch": {"goog:chromeOptions": {"args": flags}, "goog:loggingPrefs": {"browser": "SEVERE"}}}});
        let (status, reply) = send(client().post(format!("{url}/session")).json(&wanted)).await;
        assert_eq!(status, 200, "{reply}");
        Browser { _driver: driver, session: format!("{url}/session/{}", text(&reply["value"]["sessionId"])) }
    }
}

impl Browser {
    pub async fn call(&self, path: &str, body: Value) -> Value {
        let (status, mut reply) = send(client().post(format!("{}/{path}", self.session)).json(&body)).await;
        assert_eq!(status, 200, "{path}: {reply}");
        reply["value"].take()
    }

    pub async fn devtools(&self, command: &str, parameters: Value) -> Value {
        self.call("goog/cdp/execute", json!({"cmd": command, "params": parameters})).await
    }

    pub async fn open(&self, url: &str) {
        self.call("url", json!({"url": url})).await;
    }

    pub async fn run(&self, script: &str) -> Value {
        self.call("execute/sync", json!({"script": script, "args": []})).await
    }

    /// The visible text of what the selector finds.
    pub async fn text(&self, selector: &str) -> String {
        text(&self.run(&format!("return document.querySelector({})?.innerText", json!(selector))).await).into()
    }

    pub async fn until_text(&self, selector: &str, expected: &str) {
        wait(&format!("`{expected}` in {selector}"), async || self.text(selector).await.contains(expected)).await;
    }

    async fn element(&self, selector: &str) -> String {
        let found = self.call("element", json!({"using": "css selector", "value": selector})).await;
        format!("element/{}", text(found.as_object().unwrap().values().next().unwrap()))
    }

    pub async fn click(&self, selector: &str) {
        self.call(&format!("{}/click", self.element(selector).await), json!({})).await;
    }

    pub async fn press(&self, selector: &str, keys: &str) {
        self.call(&format!("{}/value", self.element(selector).await), json!({"text": keys})).await;
    }

    /// Script errors, and loads that the content security policy refused.
    pub async fn errors(&self) -> Vec<Value> {
        items(&self.call("se/log", json!({"type": "browser"})).await).to_vec()
    }
}
