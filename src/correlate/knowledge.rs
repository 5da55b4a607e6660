//! What metrics mean. To teach inquest an exporter, add rows to `TABLE`.

use std::sync::LazyLock;

use regex::{Regex, RegexSet};

use crate::domain::{Edge, Kind, Kind::*, Labels, Unit, first_of};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Worse {
    Higher,
    Lower,
    Either,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    /// A gauge, or a counter if its samples say so.
    Flow,
    /// A gauge, even when it only ever grows.
    Level,
    /// A flag, a count of rare events or a start time: any move counts.
    State,
}

#[derive(Debug, Clone, Copy)]
pub struct Meaning {
    pub kind: Kind,
    pub worse: Worse,
    pub shape: Shape,
    /// A change smaller than this never matters, where the unit is known.
    pub floor: f32,
    /// The share of its level by which the metric must move to count as doubling.
    pub headroom: f32,
}

struct Row {
    name: &'static str,
    /// A pattern for a label's name, and one for its value.
    label: Option<(&'static str, &'static str)>,
    meaning: Option<Meaning>,
}

const fn row(name: &'static str, kind: Kind, shape: Shape) -> Row {
    Row { name, label: None, meaning: Some(Meaning { kind, worse: Worse::Higher, shape, floor: 0.0, headroom: 1.0 }) }
}

const fn flow(name: &'static str, kind: Kind) -> Row {
    row(name, kind, Shape::Flow)
}

const fn level(name: &'static str, kind: Kind) -> Row {
    row(name, kind, Shape::Level)
}

const fn state(name: &'static str, kind: Kind) -> Row {
    row(name, kind, Shape::State)
}

const fn ignore(name: &'static str) -> Row {
    Row { name, label: None, meaning: None }
}

macro_rules! setter {
    ($($field:ident: $type:ty),*) => {$(
        const fn $field(mut self, $field: $type) -> Self {
            if let Some(meaning) = &mut self.meaning {
                meaning.$field = $field;
            }
            self
        }
    )*};
}

impl Row {
    setter!(worse: Worse, floor: f32, headroom: f32);

    const fn lower(self) -> Self {
        self.worse(Worse::Lower)
    }

    const fn when(mut self, name: &'static str, value: &'static str) -> Self {
        self.label = Some((name, value));
        self
    }
}

const MIB: f32 = 1_048_576.0;
const STATUS_LABEL: &str = "(.*_)?(code|status)(_class)?|outcome|result";
const FAILED: &str =
    r"(?i)5\d\d|5xx|.*(error|fail).*|timeout|internal|unavailable|deadline_?exceeded|resource_?exhausted";

/// The first row that fits a series gives its meaning. Names are matched in lower case.
const TABLE: &[Row] = &[
    // Any target
    state("^(up|probe_success|(pg|mysql|redis|mongodb|memcached|nginx|haproxy|rabbitmq)_up)$", Down).lower(),
    state("^(process_start_time_seconds|node_boot_time_seconds)$", Restart).floor(5.0),
    flow("^process_cpu_seconds_total$", Cpu).floor(0.05),
    level("^process_resident_memory_bytes$", Memory).floor(32.0 * MIB),
    level("^(process_open_fds|go_goroutines)$", Saturation).floor(30.0),
    ignore("^(go|prometheus|promhttp|scrape|net_conntrack|alertmanager|inquest|python|process|vm|flag)_|^alerts"),
    // This machine, as inquest's host source reads it
    level("^host_(process_)?cpu_cores$", Cpu).floor(0.1),
    level("^host_(process_)?memory_bytes$", Memory).floor(64.0 * MIB),
    level("^host_process_disk_bytes_per_second$", DiskIo).floor(4.0 * MIB),
    // node-exporter
    flow("^node_cpu_seconds_total$", Cpu).when("mode", "user|system|nice|steal|softirq").floor(0.1),
    flow("^node_cpu_seconds_total$", DiskIo).when("mode", "iowait").floor(0.2),
    level("^node_load1$", Cpu).floor(1.0),
    level("^node_memory_memavailable_bytes$", Memory).lower().floor(64.0 * MIB).headroom(0.2),
    state("^node_vmstat_oom_kill$", Oom),
    ignore("^node_filesystem_").when("fstype", "squashfs|nsfs|ramfs|iso9660"),
    level("^node_filesystem_avail_bytes$", DiskSpace).lower().floor(32.0 * MIB).headroom(0.02),
    level("^node_filesystem_files_free$", DiskSpace).lower().floor(1000.0).headroom(0.05),
    state("^node_filesystem_readonly$", Down),
    state("^node_systemd_unit_state$", Down).when("state", "failed"),
    flow("^node_disk_(read|written)_bytes_total$", DiskIo).floor(4.0 * MIB),
    flow("^node_disk_io_time_seconds_total$", DiskIo).floor(0.1),
    flow("^node_network_(receive|transmit)_(errs|drop)_total$", Errors).floor(2.0),
    flow("^node_network_(receive|transmit)_bytes_total$", Network).floor(MIB),
    level("^node_(filefd_allocated|nf_conntrack_entries)$", Saturation).floor(2000.0),
    ignore(
        "^node_(cpu_(seconds|guest|scaling|frequency|info)|memory_[a-z_0-9]+_bytes$|memory_hugepages|network_[a-z_]+_total$|load|disk_.*_total$\
         |(filesystem|netstat|sockstat|vmstat|scrape|timex|time|softnet|schedstat|pressure|procs|entropy|hwmon|cooling|systemd|textfile|xfs|udp|arp|nf|filefd|context|forks|intr|os|selinux)_)",
    ),
    // process-exporter
    flow("^namedprocess_namegroup_cpu_seconds_total$", Cpu).floor(0.05),
    level("^namedprocess_namegroup_memory_bytes$", Memory).when("memtype", "resident").floor(32.0 * MIB),
    flow("^namedprocess_namegroup_(read|write)_bytes_total$", DiskIo).floor(2.0 * MIB),
    level("^namedprocess_namegroup_(open_filedesc|num_threads)$", Saturation).floor(100.0),
    ignore("^namedprocess_"),
    // cAdvisor. A series with an `id` and no image or pod is a cgroup that sums others.
    ignore("^container_").when("container", "POD"),
    ignore("^container_")
        .when("id", "/|/(kubepods|docker|system|user)(\\.slice)?|/kubepods.*(burstable|besteffort)(\\.slice)?"),
    state("^container_oom_events_total$", Oom),
    flow("^container_cpu_(usage|cfs_throttled)_seconds_total$", Cpu).floor(0.02),
    level("^container_memory_(working_set_bytes|rss)$", Memory).floor(16.0 * MIB),
    flow("^container_(fs_(reads|writes)_bytes|blkio_device_usage)_total$", DiskIo).floor(MIB),
    level("^container_fs_usage_bytes$", DiskSpace).floor(64.0 * MIB),
    level("^container_(sockets|threads|file_descriptors)$", Saturation).floor(10.0),
    ignore(
        "^container_(spec|last_seen|start_time|tasks|ulimits|scrape|fs_|cpu_(cfs|load|user|system)|memory_(cache|mapped|max|swap|fail|kernel))",
    ),
    // kube-state-metrics and the kubelet
    state("^kube_pod_container_status_(last_)?terminated_reason$", Oom).when("reason", "OOMKilled"),
    state("^kube_pod_container_status_waiting_reason$", Down).when("reason", ".*BackOff|Err.*|.*Error"),
    state("^kube_pod_container_status_restarts_total$", Restart),
    state("^kube_pod_container_info$|_build_info$", Rollout),
    state("^kube_(deployment|statefulset|daemonset)_metadata_generation$", Rollout),
    state("^kube_node_status_condition$", Down).when("status", "unknown"),
    level("^kubelet_volume_stats_available_bytes$", DiskSpace).lower().floor(32.0 * MIB).headroom(0.02),
    ignore("^(kube|kubelet|apiserver|workqueue|machine|cadvisor)_"),
    // Anything else, by the words in its name
    ignore(
        "_(bucket|created|info|limit|limits|max|capacity|quota|timestamp(_seconds)?|(start|last)_time(_seconds)?)$|uptime",
    ),
    state("(^|_)oom", Oom),
    state("restart", Restart),
    flow("(_count|_total)$|request|call|rpc", Errors).when(STATUS_LABEL, FAILED),
    flow(
        "(^|_)(err|errs|errors?|fail(ed|ures?|s)?|faults?|5xx|exceptions?|timeouts|rejected|refused|dropped|panics?)(_|$)",
        Errors,
    ),
    level("availability|success_(rate|ratio|percent)", Success).lower().headroom(0.02),
    flow("(duration|latency|seconds|time).*_count$", Traffic).worse(Worse::Either),
    flow("cpu|throttl", Cpu),
    flow("(client|outbound|upstream|downstream).*(latency|duration|seconds|time)", ClientLatency),
    flow(
        "latency|duration|server_seconds|(response|request|wait|processing|handling)s?_(time|seconds)|(^|_)(rt|rtt|delay|p50|p9[059])(_|$)",
        Latency,
    ),
    level("(mem|memory|heap).*(avail|free)", Memory).lower(),
    level("(^|_)(mem|memory|heap|rss)(_|$)", Memory),
    level("(disk|fs|volume|storage).*(avail|free)", DiskSpace).lower().headroom(0.1),
    level("(disk|fs|volume|storage)_(usage|used|space)", DiskSpace).headroom(0.3),
    flow("disk|iops|(^|_)(io|blkio)(_|$)", DiskIo),
    flow("network|(^|_)(net|rx|tx|packets|syscall)(_|$)|(request|response|received?|sent|transmit).*bytes", Network)
        .worse(Worse::Either),
    flow("requests?|workload|(^|_)(qps|rps|ops|calls|throughput|traffic|load|hits|handled)(_|$)", Traffic)
        .worse(Worse::Either),
    level("(pool|connections?).*(idle|avail|free)", Saturation).lower().floor(2.0),
    flow(
        "pool|queue|backlog|pending|waiting|in_?flight|in_use|connections|sockets?|threads|(^|_)(lag|fds|locks?)(_|$)",
        Saturation,
    )
    .floor(2.0),
    flow("", Other).worse(Worse::Either),
];

struct Compiled {
    names: RegexSet,
    labels: Vec<Option<(Regex, Regex)>>,
}

static COMPILED: LazyLock<Compiled> = LazyLock::new(|| {
    let whole = |pattern: &str| Regex::new(&format!("^(?:{pattern})$")).expect("a valid pattern");
    Compiled {
        names: RegexSet::new(TABLE.iter().map(|row| row.name)).expect("valid patterns"),
        labels: TABLE.iter().map(|row| row.label.map(|(name, value)| (whole(name), whole(value)))).collect(),
    }
});

/// The rows that fit one metric name, up to the first that needs no label.
pub struct Rows(Vec<usize>);

impl Rows {
    pub fn of(name: &str) -> Self {
        let mut rows: Vec<_> =
            COMPILED.names.matches(&name.to_lowercase().replace([':', '.', '-'], "_")).into_iter().collect();
        rows.truncate(rows.iter().position(|&row| TABLE[row].label.is_none()).map_or(rows.len(), |last| last + 1));
        Self(rows)
    }

    pub fn meaning(&self, labels: &Labels) -> Option<Meaning> {
        let fits = |&&row: &&usize| {
            let wanted = COMPILED.labels[row].as_ref();
            wanted.is_none_or(|(name, value)| labels.iter().any(|(k, v)| value.is_match(v) && name.is_match(k)))
        };
        TABLE[*self.0.iter().find(fits)?].meaning
    }
}

/// Lower goes first when series must be left out. `None` for a metric that says nothing about faults.
pub fn fetch_priority(name: &str) -> Option<u8> {
    let priority = |kind| match kind {
        Other => 2,
        Network | ClientLatency => 1,
        _ => 0,
    };
    let rows = Rows::of(name).0;
    // A label can turn any `_total` into errors, which is no reason to put every one of them first.
    let last = rows.last().and_then(|&row| TABLE[row].meaning);
    let labelled = || rows.iter().find_map(|&row| TABLE[row].meaning);
    last.map(|meaning| priority(meaning.kind)).or_else(|| labelled().map(|_| 0))
}

/// The unit of a metric or of an expression, from the conventions of its name.
pub fn unit_of(name: &str, is_rate: bool) -> Unit {
    let name = name.to_lowercase();
    let has = |words: &[&str]| name.split(|c: char| !c.is_alphanumeric()).any(|word| words.contains(&word));
    match () {
        () if has(&["percent", "pct"]) => Unit::Percent,
        () if has(&["cores"]) || has(&["cpu"]) && has(&["seconds"]) && is_rate => Unit::Cores,
        () if has(&["bytes"]) && (is_rate || name.ends_with("per_second")) => Unit::BytesPerSecond,
        () if is_rate => Unit::PerSecond,
        () if has(&["total", "count"]) => Unit::None,
        () if has(&["bytes"]) => Unit::Bytes,
        () if has(&["milliseconds", "ms"]) => Unit::Milliseconds,
        () if has(&["seconds"]) || name.ends_with("_s") => Unit::Seconds,
        () => Unit::None,
    }
}

/// The call that a service-graph, Istio or Linkerd series describes.
pub fn edge_of(labels: &Labels) -> Option<Edge> {
    [("client", "server"), ("source_workload", "destination_workload"), ("deployment", "dst_deployment")]
        .into_iter()
        .find_map(|(caller, callee)| first_of(labels, &[caller]).zip(first_of(labels, &[callee])))
        .filter(|(caller, callee)| caller != callee && *callee != "unknown")
        .map(|(caller, callee)| (caller.into(), callee.into()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::labels;

    #[test]
    fn names_and_labels_give_the_kind() {
        for (name, with, expected) in [
            ("node_cpu_seconds_total", "mode=user", Some(Cpu)),
            ("node_cpu_seconds_total", "mode=idle", None),
            ("node_memory_Dirty_bytes", "", None),
            ("http_requests_total", "code=503", Some(Errors)),
            ("http_requests_total", "code=200", Some(Traffic)),
            ("http_server_requests_seconds_count", "status=200", Some(Traffic)),
            ("http_server_requests_seconds_sum", "status=200", Some(Latency)),
            ("http_request_duration_seconds_bucket", "le=1", None),
            ("job:request_latency_seconds:mean5m", "", Some(Latency)),
            ("db_pool_in_use", "", Some(Saturation)),
            ("kube_pod_container_status_waiting_reason", "reason=CrashLoopBackOff", Some(Down)),
            ("kube_pod_container_status_waiting_reason", "reason=ContainerCreating", None),
        ] {
            assert_eq!(Rows::of(name).meaning(&labels(with)).map(|meaning| meaning.kind), expected, "{name} {with}");
        }
    }
}
