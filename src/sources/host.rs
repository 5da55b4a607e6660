//! This machine's processes, sampled every second and kept for a quarter of an hour.

use std::{
    collections::{HashMap, VecDeque},
    sync::{Arc, Mutex, PoisonError, Weak},
    time::{Duration, Instant},
};

use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};

use super::Lens;
use crate::domain::{Labels, Redactor, Series, Time, Window, text};

const KEEP_SECONDS: u32 = 15 * 60;
const METRICS: [&str; 3] = ["cpu_cores", "memory_bytes", "disk_bytes_per_second"];

#[derive(Default)]
struct History {
    cmd: String,
    /// CPU milliseconds and disk bytes so far.
    totals: (u64, u64),
    samples: VecDeque<(u32, [f32; 3])>,
}

/// By pid and start time. `None` is the machine as a whole.
type Histories = Mutex<HashMap<Option<(u32, u64)>, History>>;

pub struct Host {
    /// The machine's own name first.
    names: Vec<String>,
    marks: Labels,
    histories: Arc<Histories>,
}

impl Host {
    pub fn name() -> String {
        System::host_name().unwrap_or_else(|_| "localhost".into())
    }

    pub(super) fn start(names: &[String], Lens { redactor, marks, .. }: Lens) -> anyhow::Result<Self> {
        let (histories, system) = (Arc::default(), System::new()?);
        let shared = Arc::downgrade(&histories);
        std::thread::spawn(move || sample(system, &shared, &redactor));
        Ok(Self {
            names: [Self::name(), "localhost".into(), "127.0.0.1".into()].into_iter().chain(names.to_vec()).collect(),
            marks,
            histories,
        })
    }

    pub fn is_named(&self, host: Option<&str>) -> bool {
        host.is_some_and(|host| self.names.iter().any(|name| name.eq_ignore_ascii_case(host)))
    }

    /// The series of this machine, under the name that an alert has for it.
    pub fn series(&self, host: &str, window: Window) -> Vec<Series> {
        let mut series = Vec::new();
        for (process, history) in self.histories.lock().unwrap_or_else(PoisonError::into_inner).iter() {
            let mut labels = self.marks.clone();
            labels.insert("device_id".into(), host.into());
            labels.extend(
                process
                    .iter()
                    .flat_map(|(pid, _)| [("pid".into(), pid.to_string()), ("cmd".into(), history.cmd.clone())]),
            );
            let (prefix, metrics) =
                if process.is_some() { ("host_process", &METRICS[..]) } else { ("host", &METRICS[..2]) };
            for (index, metric) in metrics.iter().enumerate() {
                let samples = history.samples.iter().filter(|(at, _)| window.contains(Time::from_secs(*at)));
                let samples = samples.map(|(at, values)| (*at, values[index].into())).collect();
                series.push(Series { name: format!("{prefix}_{metric}"), labels: labels.clone(), samples });
            }
        }
        series.retain(|series| !series.samples.is_empty());
        series
    }
}

fn sample(mut system: System, histories: &Weak<Histories>, redactor: &Redactor) {
    let wanted = ProcessRefreshKind::nothing()
        .without_tasks()
        .with_cpu()
        .with_memory()
        .with_disk_usage()
        .with_cmd(UpdateKind::Always);
    let mut last: Option<Instant> = None;
    while let Some(histories) = histories.upgrade() {
        system.refresh_processes_specifics(ProcessesToUpdate::All, true, wanted);
        system.refresh_cpu_usage();
        system.refresh_memory();
        // The first pass only sets the totals from which later ones count.
        let (now, seconds) =
            (Time::now().secs(), last.replace(Instant::now()).map(|last| last.elapsed().as_secs_f32()));
        let mut histories = histories.lock().unwrap_or_else(PoisonError::into_inner);
        for (pid, process) in system.processes() {
            let history = histories.entry(Some((pid.as_u32(), process.start_time()))).or_default();
            if history.samples.len() < 3 {
                let words: Vec<_> = process.cmd().iter().map(|word| word.to_string_lossy()).collect();
                let cmd = if words.is_empty() { process.name().to_string_lossy() } else { words.join(" ").into() };
                history.cmd = text::line(&redactor.clean(&cmd), 200);
            }
            let disk = process.disk_usage();
            let totals = (process.accumulated_cpu_time(), disk.total_read_bytes + disk.total_written_bytes);
            let before = std::mem::replace(&mut history.totals, totals);
            if let Some(seconds) = seconds {
                let rate = |now: u64, before: u64| now.saturating_sub(before) as f32 / seconds;
                history.samples.push_back((
                    now,
                    [rate(totals.0, before.0) / 1e3, process.memory() as f32, rate(totals.1, before.1)],
                ));
            }
        }
        if seconds.is_some() {
            let cores = system.global_cpu_usage() / 100.0 * system.cpus().len() as f32;
            histories.entry(None).or_default().samples.push_back((now, [cores, system.used_memory() as f32, 0.0]));
            histories.retain(|_, History { samples, .. }| {
                while samples.pop_front_if(|(at, _)| *at + KEEP_SECONDS < now).is_some() {}
                // Short-lived processes are many, and can't be judged.
                samples.back().is_some_and(|(at, _)| *at == now || samples.len() >= 3)
            });
        }
        drop(histories);
        std::thread::sleep(Duration::from_secs(1));
    }
}
