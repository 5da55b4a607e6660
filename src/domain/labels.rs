use std::{collections::BTreeMap, hash::Hasher, net::IpAddr, sync::LazyLock};

use regex::Regex;
use serde::{Deserialize, Serialize};

use super::{Alert, Target};

pub type Labels = BTreeMap<String, String>;

/// Alertmanager's fingerprint: FNV-1a over the sorted names and values.
pub fn fingerprint<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    let mut hasher = fnv::FnvHasher::default();
    for part in pairs.into_iter().flat_map(|(name, value)| [name, value]) {
        hasher.write(part.as_bytes());
        hasher.write_u8(0xff);
    }
    format!("{:016x}", hasher.finish())
}

/// The value of the first of these labels that has one.
pub fn first_of<'a>(labels: &'a Labels, names: &[impl AsRef<str>]) -> Option<&'a str> {
    names.iter().filter_map(|name| labels.get(name.as_ref())).map(|value| value.trim()).find(|value| !value.is_empty())
}

/// Which labels mean what, in alerts, series and logs. The first one present counts.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LabelNames {
    pub severity: Vec<String>,
    pub service: Vec<String>,
    pub host: Vec<String>,
    pub namespace: Vec<String>,
    pub cluster: Vec<String>,
}

impl Default for LabelNames {
    fn default() -> Self {
        let list = |names: &str| names.split(' ').map(String::from).collect();
        Self {
            severity: list("severity priority level"),
            service: list(
                "service service_name app app_kubernetes_io_name deployment statefulset daemonset workload pod job",
            ),
            host: list("device_id node host hostname nodename instance"),
            namespace: list("exported_namespace namespace k8s_namespace_name kubernetes_namespace service_namespace"),
            cluster: list("cluster k8s_cluster_name"),
        }
    }
}

/// Exporters put their own name in `service`, `job` and `pod`, while they speak of something else. Loki guesses a
/// `service_name` for every stream.
static NO_NAME: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(
        r"^(node|process|blackbox)$|^unknown_service|kube-state-metrics|kubelet|cadvisor|(node|process|blackbox)[-_]exporter",
    )
    .expect("a valid pattern")
});

/// What Kubernetes appends to a workload's name: a template hash or a scheduled minute and an id, or an ordinal.
static POD_SUFFIX: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(-[bcdfghj-np-tv-z2-9]{6,10}|-[0-9]{8})?-[bcdfghj-np-tv-z2-9]{5}$|-[0-9]+$").expect("a valid pattern")
});

/// The labels in which kube-state-metrics names its subject.
const KUBERNETES_OBJECTS: [&str; 6] =
    ["job_name", "cronjob", "deployment", "statefulset", "daemonset", "horizontalpodautoscaler"];

/// What a label's value says the service is called: a pod counts as its workload, and `shop/cart` as `cart`.
pub fn service_in<'a>(label: &str, value: &'a str) -> Option<&'a str> {
    let name = match label {
        _ if NO_NAME.is_match(value) => return None,
        "pod" | "job_name" | "k8s_pod_name" => {
            &value[..POD_SUFFIX.find(value).map_or(value.len(), |suffix| suffix.start())]
        }
        "job" => value.split_once('/').map_or(value, |(_, name)| name),
        _ => value,
    };
    Some(name).filter(|name| !name.is_empty())
}

/// Its `instance` is its own address, and not where its subject runs.
fn is_from_kube_state_metrics(labels: &Labels) -> bool {
    first_of(labels, &["job", "service"]).is_some_and(|name| name.contains("kube-state-metrics"))
}

impl LabelNames {
    pub fn service_of<'a>(&self, labels: &'a Labels) -> Option<&'a str> {
        self.service_label(labels).map(|(_, service)| service)
    }

    /// The label that names the service, and the service.
    pub fn service_label<'a, 'b>(&'b self, labels: &'a Labels) -> Option<(&'b str, &'a str)> {
        let objects = if is_from_kube_state_metrics(labels) { &KUBERNETES_OBJECTS[..] } else { &[] };
        let named = |name: &'b str| {
            // prometheus-operator puts the scraped Service there, and moves the series' own label aside.
            let name =
                if name == "service" && labels.contains_key("exported_service") { "exported_service" } else { name };
            Some((name, service_in(name, first_of(labels, &[name])?)?))
        };
        let mut found = objects.iter().copied().chain(self.service.iter().map(String::as_str)).filter_map(named);
        let first = found.next()?;
        let is_a_guess = first.0 == "service_name" && first_of(labels, &["container"]) == Some(first.1);
        found.next().filter(|_| is_a_guess).or(Some(first))
    }

    pub fn host_of<'a>(&self, labels: &'a Labels) -> Option<&'a str> {
        let names = self.host.iter().filter(|name| *name != "instance" || !is_from_kube_state_metrics(labels));
        names.into_iter().find_map(|name| first_of(labels, &[name])).map(without_port)
    }

    /// Only the cluster and the namespace.
    pub fn scope_of(&self, labels: &Labels) -> Target {
        // OpenTelemetry's metrics have `job="namespace/name"`.
        let in_job = || first_of(labels, &["job"])?.split_once('/').map(|(namespace, _)| namespace);
        Target {
            namespace: first_of(labels, &self.namespace).or_else(in_job).map(String::from),
            cluster: first_of(labels, &self.cluster).map(String::from),
            ..Target::default()
        }
    }

    /// What an alert is about.
    pub fn subject_of(&self, alert: &Alert) -> Target {
        Target { service: alert.service.clone(), device_id: alert.device_id.clone(), ..self.scope_of(&alert.labels) }
    }
}

/// The host of `host:port`: exporters on one machine differ only by port.
pub fn without_port(address: &str) -> &str {
    match address.rsplit_once(':') {
        Some((host, port)) if port.parse::<u16>().is_ok() && address.parse::<IpAddr>().is_err() => host,
        _ => address,
    }
}

/// A label matcher as Alertmanager writes it: `team="db"`, `env!=dev`, `alertname=~"Watch.*"`.
#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct Matcher {
    name: String,
    negated: bool,
    value: Regex,
}

impl Matcher {
    /// An alert in the plain form has fields where others have labels, and matches by those.
    pub fn all_match(matchers: &[Self], alert: &Alert) -> bool {
        let value = |name: &str| match (alert.labels.get(name), name) {
            (Some(value), _) => value,
            (None, "alertname") => &alert.rule,
            (None, "severity") => alert.severity.name(),
            (None, "service") => alert.service.as_deref().unwrap_or_default(),
            (None, "device_id") => alert.device_id.as_deref().unwrap_or_default(),
            (None, _) => "",
        };
        matchers.iter().all(|matcher| matcher.value.is_match(value(&matcher.name)) != matcher.negated)
    }
}

impl TryFrom<String> for Matcher {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        static SHAPE: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r#"^\s*([^\s=!~{}]+)\s*(=~|!~|!=|=)\s*(?:"((?:[^"\\]|\\.)*)"|'([^']*)'|([^"=]*?))\s*$"#)
                .expect("a valid pattern")
        });
        let (_, [name, operator, value]) = SHAPE
            .captures(&text)
            .ok_or_else(|| format!("`{text}` is not one matcher such as team=\"db\" or job=~\"api.*\""))?
            .extract();
        let value = value.replace("\\\"", "\"").replace("\\\\", "\\");
        let pattern = if operator.ends_with('~') { value } else { regex::escape(&value) };
        let value = Regex::new(&format!("^(?:{pattern})$")).map_err(|error| error.to_string())?;
        Ok(Self { name: name.into(), negated: operator.starts_with('!'), value })
    }
}

#[cfg(test)]
pub(crate) fn labels(pairs: &str) -> Labels {
    pairs.split_whitespace().filter_map(|pair| pair.split_once('=')).map(|(k, v)| (k.into(), v.into())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_fingerprint_is_alertmanagers() {
        let alert = labels(
            "alertname=PoolExhausted cluster=prod instance=app.example.com:8080 job=app service=payments severity=warning",
        );
        assert_eq!(fingerprint(alert.iter().map(|(k, v)| (k.as_str(), v.as_str()))), "c2f32e464cf46b06");
    }

    #[test]
    fn a_kube_prometheus_alert_is_about_its_workload_and_not_the_exporter() {
        let alert = labels("service=prom-kube-state-metrics job=kube-state-metrics pod=cart-7d9c5b6f4d-x2k9p");
        assert_eq!(LabelNames::default().service_of(&alert), Some("cart"));
        assert_eq!(LabelNames::default().service_of(&labels("job=node instance=db:9100")), None);
    }

    #[test]
    fn a_failed_job_is_its_own_subject_and_has_no_host() {
        let alert = labels(
            "job=kube-state-metrics instance=10.0.0.7:8080 pod=prom-kube-state-metrics-5d6b7c8f9-x2k9p job_name=backup-29123456",
        );
        let names = LabelNames::default();
        assert_eq!((names.service_of(&alert), names.host_of(&alert)), (Some("backup"), None));
    }

    #[test]
    fn a_guessed_or_scraped_name_gives_way_to_the_real_one() {
        for pairs in [
            "service_name=unknown_service app=cart",
            "service_name=app container=app pod=cart-7d9c5b6f4d-x2k9p",
            "service=gateway exported_service=cart",
            "job=shop/cart",
        ] {
            assert_eq!(LabelNames::default().service_of(&labels(pairs)), Some("cart"), "{pairs}");
        }
    }

    #[test]
    fn only_a_port_is_cut_from_a_host() {
        assert_eq!(["db:9100", "[::1]:80", "fe80::1", "db"].map(without_port), ["db", "[::1]", "fe80::1", "db"]);
    }

    #[test]
    fn matchers_follow_alertmanager() {
        let holds = |text: &str| {
            Matcher::all_match(
                &[text.to_owned().try_into().unwrap()],
                &Alert { labels: labels("env=prod-1"), ..Alert::default() },
            )
        };
        assert_eq!(
            ["env=prod-1", "env =~ \"prod.*\"", "team=''", "env=prod", "env!~prod.*"].map(holds),
            [true, true, true, false, false]
        );
        assert!(Matcher::try_from("a=\"b\", c=\"d\"".to_owned()).is_err());
    }
}
