//! The real servers.

use std::{fs, os::unix::process::CommandExt, path::PathBuf};

use inquest::domain::Series;
use nix::unistd::{User, chown, geteuid};
use prost::Message;
use sqlx::{AnyPool, AssertSqlSafe, Row};

use super::*;

pub struct Server {
    pub process: Process,
    pub url: String,
}

pub struct Redis(pub Server);

impl Redis {
    pub async fn run<T: redis::FromRedisValue>(&self, words: &[&str]) -> redis::RedisResult<T> {
        let mut connection = redis::Client::open(self.0.url.as_str())?.get_multiplexed_async_connection().await?;
        redis::cmd(words[0]).arg(&words[1..]).query_async(&mut connection).await
    }

    pub async fn call(&self, words: &[&str]) -> redis::Value {
        self.run(words).await.unwrap()
    }

    pub async fn start_again(&mut self) {
        self.0.process.start_again();
        self.ready().await;
    }

    async fn ready(&self) {
        wait("Redis", async || self.run::<String>(&["PING"]).await.is_ok()).await;
    }
}

/// A SQLite file, or a PostgreSQL server.
pub struct Database {
    pub url: String,
    pub server: Option<Process>,
}

impl Database {
    pub async fn pool(&self) -> sqlx::Result<AnyPool> {
        sqlx::any::install_default_drivers();
        sqlx::any::AnyPoolOptions::new()
            .max_connections(1)
            .acquire_timeout(Duration::from_secs(5))
            .connect(&self.url)
            .await
    }

    pub async fn execute(&self, sql: &str) {
        sqlx::raw_sql(AssertSqlSafe(sql)).execute(&self.pool().await.unwrap()).await.unwrap();
    }

    pub async fn column<T: for<'r> sqlx::Decode<'r, sqlx::Any> + sqlx::Type<sqlx::Any>>(&self, sql: &str) -> Vec<T> {
        sqlx::query(AssertSqlSafe(sql))
            .fetch_all(&self.pool().await.unwrap())
            .await
            .unwrap()
            .iter()
            .map(|row| row.get(0))
            .collect()
    }

    pub async fn count(&self, from: &str) -> i64 {
        self.column(&format!("SELECT COUNT(*) FROM {from}")).await[0]
    }

    /// Without a checkpoint, as in a crash.
    pub async fn stop(&mut self) {
        self.server.as_mut().unwrap().end(Signal::SIGQUIT).await;
    }

    pub async fn start_again(&mut self) {
        self.server.as_mut().unwrap().start_again();
        wait("PostgreSQL", async || self.pool().await.is_ok()).await;
    }
}

impl Stack {
    pub async fn redis(&self) -> Redis {
        self.redis_with("").await
    }

    pub async fn redis_with(&self, options: &str) -> Redis {
        let port = free_port();
        let mut command = self.command("redis-server", &format!("--bind 127.0.0.1 --port {port} {options}"));
        command.args(["--save", ""]);
        let redis = Redis(Server { process: self.spawn(command), url: format!("redis://127.0.0.1:{port}") });
        redis.ready().await;
        redis
    }

    pub async fn sqlite(&self) -> Database {
        Database { url: format!("sqlite://{}", self.path("inquest.db").display()), server: None }
    }

    pub async fn postgres(&self) -> Database {
        self.postgres_with("").await
    }

    /// Makes a file that only PostgreSQL's user can read, as it demands of its data and its key.
    pub fn give_to_postgres(&self, name: &str, mode: u32) -> Option<User> {
        let user = geteuid().is_root().then(|| User::from_name("postgres").unwrap().unwrap());
        chown(&self.path(name), user.as_ref().map(|user| user.uid), None).unwrap();
        fs::set_permissions(self.path(name), fs::Permissions::from_mode(mode)).unwrap();
        user
    }

    pub async fn postgres_with(&self, options: &str) -> Database {
        let debian =
            fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten().map(|entry| entry.path().join("bin"));
        let programs: PathBuf = debian.filter(|folder| folder.join("initdb").exists()).max().unwrap_or_default();
        let port = free_port();
        let data = format!("postgres-{port}");
        fs::create_dir(self.path(&data)).unwrap();
        let user = self.give_to_postgres(&data, 0o700);
        let command = |program: &str, arguments: String| {
            let mut command = self.command(programs.join(program), &arguments);
            user.iter().for_each(|user| _ = command.uid(user.uid.as_raw()).gid(user.gid.as_raw()));
            command
        };
        let made = command("initdb", format!("-D {data} -U inquest -A trust -E UTF8 --no-sync"))
            .output()
            .expect("PostgreSQL; tests/run installs it");
        assert!(made.status.success(), "{made:?}");
        let server = self.spawn(command(
            "postgres",
            format!("-D {data} -h 127.0.0.1 -p {port} --unix_socket_directories= {options}"),
        ));
        let database = Database { url: format!("postgres://inquest@127.0.0.1:{port}/postgres"), server: Some(server) };
        wait("PostgreSQL", async || database.pool().await.is_ok()).await;
        database
    }

    /// Starts a program whose `{address}` answers 200 on `ready`.
    pub async fn web_server(&self, program: &str, arguments: &str, ready: &str) -> Server {
        let address = format!("127.0.0.1:{}", free_port());
        let process = self.spawn(self.command(program, &arguments.replace("{address}", &address)));
        wait(program, async || send(client().get(format!("http://{address}{ready}"))).await.0 == 200).await;
        Server { process, url: format!("http://{address}") }
    }

    pub async fn prometheus(&self, config: Value) -> Server {
        let file = self.write(&format!("prometheus-{}.yml", free_port()), config.to_string());
        let arguments = format!(
            "--config.file={file} --storage.tsdb.path={file}.data --web.listen-address={{address}} --web.enable-remote-write-receiver --rules.alert.resend-delay=5s"
        );
        self.web_server("prometheus", &arguments, "/-/ready").await
    }

    pub async fn opensearch(&self) -> Server {
        let script = std::env::split_paths(&std::env::var_os("PATH").unwrap())
            .map(|folder| folder.join("opensearch"))
            .find(|path| path.exists());
        let script = script.expect("opensearch; tests/run installs it");
        let (prefix, home) = (script.parent().unwrap().parent().unwrap(), self.path("opensearch"));
        // It writes into its home and refuses to run as root, so it gets a copy that another user can reach.
        let installed = fs::canonicalize(&script).unwrap().parent().unwrap().parent().unwrap().to_owned();
        for (from, to) in [(installed, home.clone()), (prefix.join("lib/jvm"), home.join("jdk"))] {
            assert!(Command::new("cp").args(["-rL", "--reflink=auto"]).args([from, to]).status().unwrap().success());
        }
        let (port, transport) = (free_port(), free_port());
        let arguments = format!(
            "-Ediscovery.type=single-node -Enetwork.host=127.0.0.1 -Ehttp.port={port} -Etransport.port={transport} -Ecluster.routing.allocation.disk.threshold_enabled=false"
        );
        let mut command = self.command(home.join("bin/opensearch"), &arguments);
        command
            .env("OPENSEARCH_JAVA_HOME", home.join("jdk"))
            .env("OPENSEARCH_JAVA_OPTS", "-Xms384m -Xmx384m -XX:TieredStopAtLevel=1");
        if let Some(nobody) = User::from_name("nobody").unwrap().filter(|_| nix::unistd::geteuid().is_root()) {
            assert!(Command::new("chown").args(["-R", "nobody"]).arg(&home).status().unwrap().success());
            command.uid(nobody.uid.as_raw()).gid(nobody.gid.as_raw());
        }
        let (process, url) = (self.spawn(command), format!("http://127.0.0.1:{port}"));
        let is_up = async || {
            (send(client().get(format!("{url}/_cluster/health?wait_for_status=yellow"))).await.0 == 200).then_some(())
        };
        until_within(Duration::from_secs(180), "OpenSearch", is_up).await;
        Server { process, url }
    }

    pub async fn alertmanager(&self, webhooks: Value) -> Server {
        let route =
            json!({"receiver": "inquest", "group_wait": "0s", "group_interval": "1s", "group_by": ["alertname"]});
        let file = self.write(
            "alertmanager.yml",
            json!({"route": route, "receivers": [{"name": "inquest", "webhook_configs": webhooks}]}).to_string(),
        );
        let arguments = format!(
            "--config.file={file} --storage.path=alertmanager --web.listen-address={{address}} --cluster.listen-address="
        );
        self.web_server("prometheus-alertmanager", &arguments, "/-/ready").await
    }

    /// The query server, and the address that takes Zipkin spans.
    pub async fn jaeger(&self) -> (Server, String) {
        let listeners = "query.grpc-server.host-port admin.http.host-port collector.http-server.host-port http-server.host-port \
             processor.jaeger-compact.server-host-port processor.jaeger-binary.server-host-port processor.zipkin-compact.server-host-port";
        let others: String =
            listeners.split_whitespace().map(|name| format!(" --{name}=127.0.0.1:{}", free_port())).collect();
        let (zipkin, grpc) = (free_port(), free_port());
        let arguments = format!(
            "JAEGER_DISABLED=true jaeger-all-in-one --query.http-server.host-port={{address}} --collector.zipkin.host-port=127.0.0.1:{zipkin} \
             --collector.grpc-server.host-port=127.0.0.1:{grpc} --reporter.grpc.host-port=127.0.0.1:{grpc}{others}"
        );
        (self.web_server("env", &arguments, "/api/services").await, format!("http://127.0.0.1:{zipkin}/api/v2/spans"))
    }
}

pub fn labels(pairs: &str) -> inquest::domain::Labels {
    pairs
        .split_whitespace()
        .filter_map(|pair| pair.split_once('='))
        .map(|(name, value)| (name.into(), value.into()))
        .collect()
}

/// Half an hour up to `end`. `value` takes the seconds before the end, and gives no sample for NaN.
pub fn series(name: &str, pairs: &str, end: u32, step: u32, value: impl Fn(u32) -> f64) -> Series {
    let samples =
        (0..=1800 / step).rev().map(|back| (end - back * step, value(back * step))).filter(|sample| !sample.1.is_nan());
    Series { name: name.into(), labels: labels(pairs), samples: samples.collect() }
}

/// The counter whose increase per second the series holds.
pub fn counter(mut rates: Series) -> Series {
    let (mut total, mut last) = (0.0, rates.samples[0].0);
    for (at, value) in &mut rates.samples {
        total += *value * f64::from(*at - last);
        (*value, last) = (total, *at);
    }
    rates
}

/// `before` until three minutes from the end, then `after`, with a few percent of noise.
pub fn step(before: f64, after: f64) -> impl Fn(u32) -> f64 {
    move |back| (if back <= 180 { after } else { before }) * (1.0 + 0.03 * f64::from(back * 7 % 13).sin())
}

/// A shop whose `db` has been short of CPU for three minutes, which slows `cart` and `web`.
pub fn shop(end: u32) -> Vec<Series> {
    let services =
        [("web", 0.2, 2.4, 0.3), ("cart", 0.05, 2.1, 0.3), ("db", 0.01, 1.9, 1.9), ("search", 0.08, 0.08, 0.3)];
    let mut all = Vec::new();
    for (service, before, after, cpu) in services {
        let labels = format!("service={service} instance={service}-1:80");
        all.push(series("request_latency_seconds", &labels, end, 15, step(before, after)));
        all.push(counter(series("process_cpu_seconds_total", &labels, end, 15, step(0.3, cpu))));
    }
    for call in ["client=web server=cart", "client=cart server=db", "client=web server=search"] {
        all.push(counter(series("traces_service_graph_request_total", call, end, 15, step(20.0, 20.0))));
    }
    all
}

#[derive(Message)]
struct Write {
    #[prost(message, repeated, tag = 1)]
    series: Vec<WrittenSeries>,
}

#[derive(Clone, Message)]
struct WrittenSeries {
    #[prost(message, repeated, tag = 1)]
    labels: Vec<WrittenLabel>,
    #[prost(message, repeated, tag = 2)]
    samples: Vec<WrittenSample>,
}

#[derive(Clone, Message)]
struct WrittenLabel {
    #[prost(string, tag = 1)]
    name: String,
    #[prost(string, tag = 2)]
    value: String,
}

#[derive(Clone, Message)]
struct WrittenSample {
    #[prost(double, tag = 1)]
    value: f64,
    #[prost(int64, tag = 2)]
    millis: i64,
}

impl Server {
    pub fn address(&self) -> &str {
        self.url.trim_start_matches("http://")
    }

    /// By remote write, half an hour at a time: Prometheus refuses samples far behind its newest.
    pub async fn store(&self, all: &[Series]) {
        let stretches: std::collections::BTreeSet<_> =
            all.iter().flat_map(|series| &series.samples).map(|sample| sample.0 / 1800).collect();
        for (stretch, chunk) in
            stretches.into_iter().flat_map(|stretch| all.chunks(2000).map(move |chunk| (stretch, chunk)))
        {
            let written = chunk.iter().map(|series| {
                let mut labels = series.labels.clone();
                labels.insert("__name__".into(), series.name.clone());
                let samples = series.samples.iter().filter(|sample| sample.0 / 1800 == stretch);
                WrittenSeries {
                    labels: labels.into_iter().map(|(name, value)| WrittenLabel { name, value }).collect(),
                    samples: samples
                        .map(|&(at, value)| WrittenSample { value, millis: i64::from(at) * 1000 })
                        .collect(),
                }
            });
            let body =
                snap::raw::Encoder::new().compress_vec(&Write { series: written.collect() }.encode_to_vec()).unwrap();
            let request =
                client().post(format!("{}/api/v1/write", self.url)).header("content-encoding", "snappy").body(body);
            assert_eq!(send(request).await, (204, json!("")));
        }
    }
}
