use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// A thing that can be patient zero. Only the keys that apply are present.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Target {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub device_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub container: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pid: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cmd: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster: Option<String>,
}

/// Whether two parts are the same, or one of them is not known.
pub fn may_agree<T: PartialEq>(ours: &Option<T>, theirs: &Option<T>) -> bool {
    ours.is_none() || theirs.is_none() || ours == theirs
}

impl Target {
    pub fn service(name: &str) -> Self {
        Self { service: Some(name.into()), ..Self::default() }
    }

    pub fn host(name: String) -> Self {
        Self { device_id: Some(name), ..Self::default() }
    }

    /// As a person types it: `cart`, `shop/cart` or `/var/lib`.
    pub fn typed(text: &str) -> Self {
        match text.split_once('/') {
            Some(("", _)) => Self { file: Some(text.into()), ..Self::default() },
            Some((namespace, name)) => Self { namespace: Some(namespace.into()), ..Self::service(name) },
            None => Self::service(text),
        }
    }

    /// With each name changed, or dropped.
    pub fn map(self, change: impl Fn(String) -> Option<String>) -> Self {
        let Self { service, device_id, pod, container, pid, cmd, file, namespace, cluster } = self;
        let [service, device_id, pod, container, cmd, file, namespace, cluster] =
            [service, device_id, pod, container, cmd, file, namespace, cluster].map(|name| name.and_then(&change));
        Self { service, device_id, pod, container, pid, cmd, file, namespace, cluster }
    }

    /// Only its cluster and namespace.
    pub fn scope(&self) -> Self {
        Self { namespace: self.namespace.clone(), cluster: self.cluster.clone(), ..Self::default() }
    }

    /// Another service in its cluster and namespace.
    pub fn neighbour(&self, service: &str) -> Self {
        Self { service: Some(service.into()), ..self.scope() }
    }

    pub fn may_share_scope_with(&self, other: &Self) -> bool {
        may_agree(&self.cluster, &other.cluster) && may_agree(&self.namespace, &other.namespace)
    }

    /// Whether it is a machine as a whole.
    pub fn is_host(&self) -> bool {
        self.device_id.is_some()
            && self.service.is_none()
            && self.cmd.is_none()
            && self.pid.is_none()
            && self.file.is_none()
    }

    /// Whether a person who names `real` as the cause means this target. They may call a process or a host a service.
    pub fn answers_to(&self, real: &Self) -> bool {
        let name = real.name();
        let full_name = real.namespace.as_ref().map(|namespace| format!("{namespace}/{name}"));
        let names =
            [&self.service, &self.cmd, &self.file, &self.pod].into_iter().flatten().cloned().chain([self.name()]);
        let is_named = names.into_iter().any(|own| own.eq_ignore_ascii_case(&name) || Some(own) == full_name);
        is_named && self.may_share_scope_with(real) && may_agree(&self.pid, &real.pid)
    }

    /// The keys that are set, the most telling first.
    pub fn parts(&self) -> Vec<(&'static str, String)> {
        [
            ("service", self.service.clone()),
            ("cmd", self.cmd.clone()),
            ("pid", self.pid.map(|pid| pid.to_string())),
            ("file", self.file.clone()),
            ("container", self.container.clone()),
            ("pod", self.pod.clone()),
            ("device_id", self.device_id.clone()),
            ("namespace", self.namespace.clone()),
            ("cluster", self.cluster.clone()),
        ]
        .into_iter()
        .filter_map(|(key, value)| Some((key, value?)))
        .collect()
    }

    pub fn name(&self) -> String {
        let likeliest = self.service.as_ref().or(self.cmd.as_ref()).cloned();
        likeliest.or_else(|| self.parts().into_iter().next().map(|(_, value)| value)).unwrap_or_default()
    }

    /// The name, and the other keys in brackets.
    pub fn label(&self) -> String {
        let name = self.name();
        let rest = self.parts().into_iter().filter(|(_, value)| *value != name);
        let rest: Vec<_> = rest.map(|(key, value)| format!("{} {value}", key.replace("device_id", "host"))).collect();
        if rest.is_empty() { name } else { format!("{name} ({})", rest.join(", ")) }
    }
}
