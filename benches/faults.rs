//! Real faults on this machine, seen through Prometheus, node-exporter and process-exporter, with a
//! noisy bystander running. Leave the machine otherwise idle: any other load is a real suspect.

use std::{
    hint::black_box,
    io::{Seek, Write},
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use axum::{Router, http::StatusCode, routing::get};
use tokio::{net::TcpListener, sync::oneshot, time::sleep};

use crate::support::*;

const BASELINE: Duration = Duration::from_secs(30);
const FAULT: Duration = Duration::from_secs(15);

/// The faulty processes are this program under other names.
pub fn misbehave_if_named_so() {
    let program = std::env::args().next().unwrap_or_default();
    let spin = |millis| {
        let start = Instant::now();
        while start.elapsed() < Duration::from_millis(millis) {}
    };
    let rest = |millis| std::thread::sleep(Duration::from_millis(millis));
    let write = |mebibytes: usize| {
        let mut file =
            std::fs::File::options().create(true).write(true).truncate(false).open(format!("{program}.data")).unwrap();
        file.rewind().and_then(|()| file.write_all(&vec![1; mebibytes << 20])).and_then(|()| file.sync_data()).unwrap();
    };
    let once: &dyn Fn() = match program.rsplit('/').next() {
        Some("hog") => &|| spin(1000),
        Some("leak") => &|| {
            black_box(vec![1_u8; 3 << 20].leak());
            rest(100);
        },
        Some("writer") => &|| {
            write(8);
            rest(150);
        },
        Some("bystander") => &|| {
            let _held = black_box(vec![1_u8; rand::random_range(20..200) << 20]);
            spin(rand::random_range(200..2000));
            write(rand::random_range(0..12));
            rest(rand::random_range(500..3000));
        },
        _ => return,
    };
    loop {
        once();
    }
}

/// A small HTTP service that calls the next one and measures itself.
struct Service {
    address: String,
    delay: Arc<AtomicU64>,
    _stop: oneshot::Sender<()>,
}

async fn service(next: Option<&Service>) -> Service {
    let (delay, totals) = (Arc::new(AtomicU64::new(2)), Arc::new(Mutex::new((0.0, [0_u64; 2]))));
    let (next, client, own_delay, counted) =
        (next.map(|next| format!("http://{}/", next.address)), client(), delay.clone(), totals.clone());
    let work = async move || {
        let start = Instant::now();
        sleep(Duration::from_millis(own_delay.load(Relaxed) + rand::random_range(0..6))).await;
        let failed = match next {
            Some(next) => send(client.get(next)).await.0 != 200,
            None => false,
        };
        let mut totals = counted.lock().unwrap();
        totals.0 += start.elapsed().as_secs_f64();
        totals.1[usize::from(failed)] += 1;
        if failed { StatusCode::BAD_GATEWAY } else { StatusCode::OK }
    };
    let metrics = async move || {
        let (sum, [ok, failed]) = *totals.lock().unwrap();
        format!(
            "http_duration_seconds_sum {sum}\nhttp_duration_seconds_count {}\nhttp_requests_total{{code=\"200\"}} {ok}\nhttp_requests_total{{code=\"502\"}} {failed}\n",
            ok + failed
        )
    };
    let (listener, (stop, stopped)) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), oneshot::channel());
    let address = listener.local_addr().unwrap().to_string();
    let server = axum::serve(listener, Router::new().route("/", get(work)).route("/metrics", get(metrics)));
    tokio::spawn(server.with_graceful_shutdown(async { drop(stopped.await) }).into_future());
    Service { address, delay, _stop: stop }
}

pub async fn run() {
    for (fault, cause) in [
        ("hog", "hog"),
        ("leak", "leak"),
        ("writer", "writer"),
        ("dead dependency", "cart"),
        ("slow two hops away", "db"),
    ] {
        let stack = Stack::new().await;
        let start = |name: &str| {
            std::os::unix::fs::symlink(std::env::current_exe().unwrap(), stack.path(name)).unwrap();
            stack.spawn(stack.command(stack.path(name), ""))
        };
        let _bystander = start("bystander");
        let db = service(None).await;
        let mut cart = Some(service(Some(&db)).await);
        let web = service(cart.as_ref()).await;
        let (url, client) = (format!("http://{}/", web.address), client());
        let load = tokio::spawn(async move {
            loop {
                tokio::spawn(client.get(&url).send());
                sleep(Duration::from_millis(50)).await;
            }
        });
        let node = stack
            .web_server("prometheus-node-exporter", "--web.listen-address={address} --no-collector.systemd", "/")
            .await;
        let groups = stack.write("groups.yml", "process_names: [{name: '{{.Comm}}', cmdline: ['.+']}]");
        let processes = stack
            .web_server(
                "prometheus-process-exporter",
                &format!("-config.path {groups} -threads=false -web.listen-address {{address}}"),
                "/",
            )
            .await;
        let targets = [
            ("node", node.address()),
            ("process", processes.address()),
            ("web", &web.address),
            ("cart", &cart.as_ref().unwrap().address),
            ("db", &db.address),
        ];
        let jobs = targets.map(|(job, address)| json!({"job_name": job, "static_configs": [{"targets": [address]}]}));
        let prometheus = stack.prometheus(json!({"global": {"scrape_interval": "1s"}, "scrape_configs": jobs})).await;
        let settings = json!({"sources": {"prometheus": {"url": prometheus.url}}, "topology": {"edges": [["web", "cart"], ["cart", "db"]]}});
        let inquest = stack.start("serve", &[&settings]).await;
        sleep(BASELINE).await;

        let process = (fault == cause).then(|| start(fault));
        cart.take_if(|_| cause == "cart");
        db.delay.fetch_add(if cause == "db" { 300 } else { 0 }, Relaxed);
        sleep(FAULT).await;
        // The alert's name gives no hint of the resource.
        let labels =
            if process.is_some() { json!({"job": "node", "instance": node.address()}) } else { json!({"job": "web"}) };
        let report = inquest.investigate(json!({"rule": "SomethingIsWrong", "labels": labels})).await;
        let name = |suspect: &Value| {
            format!("{}{} {}", text(&suspect["target"]["cmd"]), text(&suspect["target"]["service"]), suspect["score"])
        };
        let ranked: Vec<_> = items(&report["suspects"]).iter().take(3).map(name).collect();
        let is_right = report["stands_out"] == true && ranked[0].starts_with(cause);
        println!("{fault}: {}; {ranked:?}; {}", if is_right { "right" } else { "WRONG" }, report["root_cause"]);
        load.abort();
    }
}
