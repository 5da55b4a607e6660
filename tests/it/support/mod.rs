//! Real servers, stand-ins and inquest processes on loopback. The benchmarks use these too.

pub mod browser;
pub mod cluster;
pub mod daemon;
pub mod made_up;
pub mod model;
pub mod servers;
pub mod stand_ins;

use std::{
    fs,
    net::TcpListener,
    os::unix::{fs::PermissionsExt, process::CommandExt},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    sync::{
        Mutex,
        atomic::{AtomicU32, Ordering},
    },
    time::{Duration, Instant},
};

pub use daemon::*;
pub use model::*;
pub use nix::sys::signal::Signal;
use nix::{sys::signal::killpg, unistd::Pid};
pub use serde_json::{Value, json};
pub use servers::*;
pub use stand_ins::*;
use tokio::sync::{RwLock, RwLockReadGuard, RwLockWriteGuard};

static MACHINE: RwLock<()> = RwLock::const_new(());

/// A scratch folder, and a share of the machine.
pub struct Stack {
    pub folder: tempfile::TempDir,
    _share: Result<RwLockReadGuard<'static, ()>, RwLockWriteGuard<'static, ()>>,
}

impl Stack {
    pub async fn new() -> Self {
        Self::with(Ok(MACHINE.read().await))
    }

    /// For a test that watches this machine's processes, or loads it fully.
    pub async fn alone() -> Self {
        Self::with(Err(MACHINE.write().await))
    }

    fn with(share: Result<RwLockReadGuard<'static, ()>, RwLockWriteGuard<'static, ()>>) -> Self {
        let folder = tempfile::Builder::new().prefix("inquest-test-").tempdir().unwrap();
        fs::set_permissions(&folder, fs::Permissions::from_mode(0o755)).unwrap();
        Self { folder, _share: share }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
        self.path(name).display().to_string()
    }

    pub fn command(&self, program: impl AsRef<Path>, arguments: &str) -> Command {
        let mut command = Command::new(program.as_ref());
        command.args(arguments.split_whitespace()).current_dir(&self.folder).stdin(Stdio::null());
        for (name, _) in
            std::env::vars().filter(|(name, _)| name.starts_with("INQUEST_") || name.to_lowercase().ends_with("_proxy"))
        {
            command.env_remove(name);
        }
        command
    }

    pub fn spawn(&self, mut command: Command) -> Process {
        let log = self.path(&format!("{}.log", free_port()));
        let file = fs::File::options().create(true).append(true).open(&log).unwrap();
        command.stdout(file.try_clone().unwrap()).stderr(file).process_group(0);
        let child =
            command.spawn().unwrap_or_else(|error| panic!("can't start {command:?}; tests/run installs it: {error}"));
        Process { child, command, log }
    }
}

/// Killed, with its children, when dropped.
pub struct Process {
    child: Child,
    command: Command,
    log: PathBuf,
}

impl Process {
    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into()
    }

    pub fn signal(&self, signal: Signal) {
        let _ = killpg(Pid::from_raw(self.pid() as i32), signal);
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    pub async fn end(&mut self, signal: Signal) -> std::process::ExitStatus {
        if !self.has_ended() {
            self.signal(signal);
        }
        until("a process to end", async || self.child.try_wait().unwrap()).await
    }

    pub fn start_again(&mut self) {
        self.child = self.command.spawn().unwrap();
    }

    /// A figure from `/proc/PID/status`, such as `VmHWM`, in MiB.
    pub fn memory(&self, field: &str) -> f64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.pid())).unwrap();
        let line = status.lines().find(|line| line.starts_with(field)).unwrap();
        line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() / 1024.0
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = self.log();
            eprintln!(
                "--- {:?}\n{}",
                self.command.get_program(),
                &log[log.floor_char_boundary(log.len().saturating_sub(2500))..]
            );
        }
        if !self.has_ended() {
            // PostgreSQL's children leave the group, and its shared memory outlives a kill.
            let is_postgres = Path::new(self.command.get_program()).ends_with("postgres");
            self.signal(if is_postgres { Signal::SIGQUIT } else { Signal::SIGKILL });
            let _ = self.child.wait();
        }
    }
}

/// Below the ephemeral range, so that no outgoing connection takes it while its server restarts.
pub fn free_port() -> u16 {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    let candidates = std::iter::repeat_with(|| {
        (12_000 + (std::process::id() * 997 + NEXT.fetch_add(1, Ordering::Relaxed)) % 20_000) as u16
    });
    candidates.take(20_000).find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).unwrap()
}

pub async fn until<T>(what: &str, check: impl AsyncFnMut() -> Option<T>) -> T {
    until_within(Duration::from_secs(60), what, check).await
}

pub async fn until_within<T>(limit: Duration, what: &str, mut check: impl AsyncFnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(value) = check().await {
            return value;
        }
        assert!(started.elapsed() < limit, "waited {limit:?} for {what}");
        tokio::time::sleep((started.elapsed() / 10).clamp(Duration::from_millis(5), Duration::from_millis(100))).await;
    }
}

pub async fn wait(what: &str, mut check: impl AsyncFnMut() -> bool) {
    until(what, async || check().await.then_some(())).await;
}

pub fn client() -> reqwest::Client {
    #[allow(deprecated, reason = "the provider that the binary uses")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let builder = reqwest::Client::builder().no_proxy().tls_certs_only([]).redirect(reqwest::redirect::Policy::none());
    builder.timeout(Duration::from_secs(60)).build().unwrap()
}

/// The status and the body, which is a JSON string unless it is JSON. Status 0 means no answer.
pub async fn send(request: reqwest::RequestBuilder) -> (u16, Value) {
    let Ok(response) = request.send().await else { return (0, Value::Null) };
    let (status, text) = (response.status().as_u16(), response.text().await.unwrap_or_default());
    (status, serde_json::from_str(&text).unwrap_or(Value::String(text)))
}

/// Serves a router on a free port until the test ends.
pub async fn serve(router: axum::Router) -> String {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("http://{}", socket.local_addr().unwrap());
    let listener =
        axum::serve::ListenerExt::tap_io(socket.listen(2048).unwrap(), |stream| drop(stream.set_nodelay(true)));
    tokio::spawn(axum::serve(listener, router.layer(axum::extract::DefaultBodyLimit::disable())).into_future());
    url
}

pub fn now() -> u32 {
    inquest::domain::Time::now().secs()
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// What a stand-in has received.
pub struct Log<T>(Mutex<Vec<T>>);

impl<T> Default for Log<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Clone> Log<T> {
    pub fn push(&self, item: T) {
        self.0.lock().unwrap().push(item);
    }

    pub fn all(&self) -> Vec<T> {
        self.0.lock().unwrap().clone()
    }

    pub fn count(&self) -> usize {
        self.0.lock().unwrap().len()
    }
}
