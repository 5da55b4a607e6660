//! inquest itself, as a process.

use std::process::Output;

use super::*;

pub const BINARY: &str = env!("CARGO_BIN_EXE_inquest");

pub struct Inquest {
    pub process: Process,
    pub url: String,
    pub config: String,
    pub client: reqwest::Client,
    token: Option<String>,
}

fn toml(value: &Value) -> String {
    match value {
        Value::Object(fields) => format!(
            "{{ {} }}",
            fields.iter().map(|(key, value)| format!("{key:?} = {}", toml(value))).collect::<Vec<_>>().join(", ")
        ),
        Value::Array(items) => format!("[{}]", items.iter().map(toml).collect::<Vec<_>>().join(", ")),
        scalar => scalar.to_string(),
    }
}

/// Later settings win.
pub fn merged(layers: &[&Value]) -> Value {
    layers.iter().fold(json!({}), |mut all, layer| {
        for (key, value) in layer.as_object().unwrap() {
            all[key] =
                if value.is_object() && all[key].is_object() { merged(&[&all[key], value]) } else { value.clone() };
        }
        all
    })
}

/// The settings that join a process to a fleet.
pub fn fleet(database: &Database, redis: &Redis) -> Value {
    json!({"database": {"url": database.url}, "queue": {"redis_url": redis.0.url}})
}

impl Stack {
    pub fn config(&self, settings: &Value) -> String {
        let lines: String =
            settings.as_object().unwrap().iter().map(|(key, value)| format!("{key} = {}\n", toml(value))).collect();
        self.write(&format!("inquest-{}.toml", free_port()), lines)
    }

    /// Starts a role without waiting for it.
    pub fn launch(&self, role: &str, layers: &[&Value]) -> Inquest {
        let (address, section) =
            (format!("127.0.0.1:{}", free_port()), if role == "investigator" { role } else { "server" });
        let settings = merged(&[&merged(layers), &json!({section: {"listen": address}})]);
        let config = self.config(&settings);
        let process = self.spawn(self.command(BINARY, &format!("{role} --config {config}")));
        Inquest {
            process,
            url: format!("http://{address}"),
            config,
            client: client(),
            token: settings["auth"]["token"].as_str().map(String::from),
        }
    }

    pub async fn start(&self, role: &str, layers: &[&Value]) -> Inquest {
        let mut inquest = self.launch(role, layers);
        inquest.ready().await;
        inquest
    }

    /// Runs a command to its end. Returns its exit code, and its output followed by its errors.
    pub async fn cli(&self, config: &str, arguments: &[&str]) -> (i32, String) {
        let mut command = tokio::process::Command::from(self.command(BINARY, &format!("--config {config}")));
        let ended = tokio::time::timeout(Duration::from_secs(90), command.args(arguments).kill_on_drop(true).output());
        let Output { status, stdout, stderr } = ended.await.expect("the command to end").unwrap();
        (status.code().unwrap_or(-1), String::from_utf8([stdout, stderr].concat()).unwrap())
    }
}

pub fn alert(labels: Value, starts_at: u32) -> Value {
    json!({"status": "firing", "labels": labels, "startsAt": inquest::domain::Time::from_secs(starts_at), "endsAt": "0001-01-01T00:00:00Z"})
}

pub fn investigation(id: i64) -> String {
    format!("/v1/alerts/incidents/{id}/investigation")
}

impl Inquest {
    pub async fn ready(&mut self) {
        wait("inquest to be ready", async || {
            assert!(!self.process.has_ended(), "inquest ended");
            self.status("/readyz").await == 200
        })
        .await;
    }

    pub fn request(&self, method: &str, path: &str) -> reqwest::RequestBuilder {
        let request = self.client.request(method.parse().unwrap(), format!("{}{path}", self.url));
        self.token.iter().fold(request, |request, token| request.bearer_auth(token))
    }

    pub async fn status(&self, path: &str) -> u16 {
        send(self.request("GET", path)).await.0
    }

    pub async fn get(&self, path: &str) -> Value {
        let (status, body) = send(self.request("GET", path)).await;
        assert_eq!(status, 200, "{path}: {body}");
        body
    }

    pub async fn post(&self, path: &str, body: &Value) -> (u16, Value) {
        send(self.request("POST", path).json(body)).await
    }

    pub async fn webhook(&self, alerts: Vec<Value>) -> Vec<i64> {
        let (status, receipt) = self.post("/v1/alerts/webhook", &json!({"version": "4", "alerts": alerts})).await;
        assert_eq!(status, 202, "{receipt}");
        items(&receipt["incidents"]).iter().map(|id| id.as_i64().unwrap_or(0)).collect()
    }

    /// Alerts named `PREFIX0`, `PREFIX1` and so on, in one group.
    pub async fn burst(&self, prefix: &str, count: usize) -> Vec<i64> {
        self.webhook(
            (0..count)
                .map(|n| alert(json!({"alertname": format!("{prefix}{n}"), "severity": "critical"}), now()))
                .collect(),
        )
        .await
    }

    pub async fn fire(&self, plain: Value) -> i64 {
        let (status, receipt) = self.post("/v1/alerts", &plain).await;
        assert_eq!(status, 202, "{receipt}");
        receipt["incidents"][0].as_i64().unwrap()
    }

    pub async fn retrigger(&self, id: i64) {
        assert_eq!(send(self.request("POST", &investigation(id))).await.0, 202);
    }

    pub async fn incident(&self, id: i64) -> Value {
        self.get(&format!("/v1/alerts/incidents/{id}")).await
    }

    pub async fn report(&self, id: i64) -> Value {
        self.get(&investigation(id)).await
    }

    pub async fn report_when(&self, id: i64, holds: impl Fn(&Value) -> bool) -> Value {
        until(&format!("the report of incident {id}"), async || {
            Some(send(self.request("GET", &investigation(id))).await.1).filter(&holds)
        })
        .await
    }

    pub async fn settled(&self, id: i64) -> Value {
        self.report_when(id, |report| ["ready", "skipped", "failed", "not_started"].contains(&text(&report["status"])))
            .await
    }

    pub async fn investigate(&self, plain: Value) -> Value {
        self.settled(self.fire(plain).await).await
    }

    /// The contents of the tool messages.
    pub async fn results(&self, report: &Value) -> Vec<String> {
        let trail = self.get(&format!("{}/messages", investigation(report["incident_id"].as_i64().unwrap()))).await;
        items(&trail["messages"])
            .iter()
            .filter(|message| message["role"] == "tool")
            .map(|message| text(&message["content"]).into())
            .collect()
    }

    pub async fn count(&self, state: &str) -> usize {
        items(&self.get(&format!("/v1/alerts/incidents?limit=1000&state={state}")).await["incidents"]).len()
    }

    pub async fn until_count(&self, state: &str, count: usize) {
        wait(&format!("{count} {state} incidents"), async || self.count(state).await == count).await;
    }

    pub async fn metric(&self, series: &str) -> f64 {
        let page = self.get("/metrics").await;
        let value = text(&page).lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' '));
        value.unwrap_or_else(|| panic!("no {series} in {page}")).parse().unwrap()
    }
}
