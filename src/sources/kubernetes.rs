//! The Kubernetes API. It only lists and reads logs, and never asks for a Secret or a ConfigMap.

use std::{sync::Arc, time::Duration};

use kube::{
    api::{ListParams, LogParams},
    config::{AuthInfo, Config},
    core::Request,
};
use serde::{Deserialize, de::DeserializeOwned};
use tokio::{
    sync::{OnceCell, Semaphore},
    time::Instant,
};

use super::{Lens, Result, server};
use crate::{
    config,
    domain::{LogLine, Time, cluster::*, text},
    net::{self, HttpError},
};

const PAGE: u32 = 500;
const MOST_OBJECTS: usize = 20_000;
const IN_FLIGHT: usize = 6;
const TIMEOUT: Duration = Duration::from_secs(15);
const LOG_BYTES: i64 = 512 << 10;
/// In characters.
const LONGEST_VALUE: usize = 200;
const LONGEST_MESSAGE: usize = 1000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Resource {
    api: &'static str,
    pub plural: &'static str,
    pub kind: &'static str,
    is_namespaced: bool,
}

macro_rules! resources {
    ($($name:ident: $api:literal $plural:literal $kind:literal $is_namespaced:literal,)*) => {
        impl Resource {
            $(pub const $name: Self = Self { api: $api, plural: $plural, kind: $kind, is_namespaced: $is_namespaced };)*
            /// All that inquest ever lists.
            pub const ALL: &[Self] = &[$(Self::$name),*];
        }
    };
}

resources! {
    PODS: "api/v1" "pods" "Pod" true,
    SERVICES: "api/v1" "services" "Service" true,
    EVENTS: "api/v1" "events" "Event" true,
    CLAIMS: "api/v1" "persistentvolumeclaims" "PersistentVolumeClaim" true,
    QUOTAS: "api/v1" "resourcequotas" "ResourceQuota" true,
    NODES: "api/v1" "nodes" "Node" false,
    VOLUMES: "api/v1" "persistentvolumes" "PersistentVolume" false,
    DEPLOYMENTS: "apis/apps/v1" "deployments" "Deployment" true,
    REPLICA_SETS: "apis/apps/v1" "replicasets" "ReplicaSet" true,
    STATEFUL_SETS: "apis/apps/v1" "statefulsets" "StatefulSet" true,
    DAEMON_SETS: "apis/apps/v1" "daemonsets" "DaemonSet" true,
    JOBS: "apis/batch/v1" "jobs" "Job" true,
    POLICIES: "apis/networking.k8s.io/v1" "networkpolicies" "NetworkPolicy" true,
    STORAGE_CLASSES: "apis/storage.k8s.io/v1" "storageclasses" "StorageClass" false,
}

impl Resource {
    fn request(self, namespace: Option<&str>) -> Request {
        let encoded = namespace
            .filter(|_| self.is_namespaced)
            .map(|name| url::form_urlencoded::byte_serialize(name.as_bytes()).collect::<String>());
        let scope = encoded.map(|name| format!("namespaces/{}/", name.replace('.', "%2E"))).unwrap_or_default();
        Request::new(format!("/{}/{scope}{}", self.api, self.plural))
    }
}

/// An object with text that people or programs wrote.
pub trait Object: DeserializeOwned + Send + 'static {
    fn redact(&mut self, _: &Lens) {}
}

fn tidy(message: &mut String, lens: &Lens) {
    if !message.is_empty() {
        *message = text::line(&lens.clean(message), LONGEST_MESSAGE);
    }
}

impl Object for Pod {
    fn redact(&mut self, lens: &Lens) {
        for container in self.spec.containers.iter_mut().chain(&mut self.spec.init_containers) {
            container.env.retain(|variable| !variable.value.is_empty());
            for Variable { name, value } in &mut container.env {
                let mut pair = [(name.clone(), std::mem::take(value))].into();
                lens.redactor.clean_labels(&mut pair);
                *value = pair.into_values().map(|value| text::line(&value, LONGEST_VALUE)).collect();
            }
            let probes = [&mut container.liveness_probe, &mut container.readiness_probe, &mut container.startup_probe];
            probes
                .into_iter()
                .flatten()
                .flat_map(|probe| &mut probe.http_get)
                .for_each(|request| tidy(&mut request.path, lens));
        }
        let PodStatus { message, conditions, container_statuses, init_container_statuses, .. } = &mut self.status;
        let states = container_statuses
            .iter_mut()
            .chain(init_container_statuses)
            .flat_map(|it| [&mut it.state, &mut it.last_state]);
        let states =
            states.flat_map(|it| [&mut it.waiting, &mut it.terminated]).flatten().map(|state| &mut state.message);
        states
            .chain(conditions.iter_mut().map(|it| &mut it.message))
            .chain([message])
            .for_each(|message| tidy(message, lens));
    }
}

impl Object for Workload {
    fn redact(&mut self, lens: &Lens) {
        self.spec.template.redact(lens);
        self.status.conditions.iter_mut().for_each(|condition| tidy(&mut condition.message, lens));
    }
}

impl Object for Node {
    fn redact(&mut self, lens: &Lens) {
        self.status.conditions.iter_mut().for_each(|condition| tidy(&mut condition.message, lens));
    }
}

impl Object for Event {
    fn redact(&mut self, lens: &Lens) {
        tidy(&mut self.message, lens);
    }
}

impl Object for Service {}
impl Object for Claim {}
impl Object for Volume {}
impl Object for Quota {}
impl Object for Policy {}
impl Object for Named {}

#[derive(Deserialize)]
struct Page<T> {
    items: Option<Vec<T>>,
    #[serde(default)]
    metadata: Next,
}

#[derive(Default, Deserialize)]
struct Next {
    #[serde(rename = "continue")]
    token: Option<String>,
}

/// Which objects of a kind.
#[derive(Clone, Copy, Default)]
pub struct Among<'a> {
    /// `None` for all.
    pub namespace: Option<&'a str>,
    pub fields: &'a str,
}

pub struct LogOf<'a> {
    pub pod: &'a Meta,
    pub container: &'a str,
    /// Of the run before this one.
    pub previous: bool,
    pub lines: i64,
}

pub struct Kubernetes {
    settings: config::Source,
    client: OnceCell<kube::Client>,
    lens: Arc<Lens>,
    turns: Semaphore,
}

fn failure(error: kube::Error) -> HttpError {
    match error {
        kube::Error::Api(status) => {
            let code = reqwest::StatusCode::from_u16(status.code).unwrap_or(reqwest::StatusCode::BAD_GATEWAY);
            HttpError::Status { status: code, retry_after: None, body: status.message.clone() }
        }
        other => HttpError::Transport(format!("{:#}", anyhow::Error::from(other))),
    }
}

/// From the `url` and its credentials, or else from the kubeconfig or the pod that we run in.
async fn connect(settings: &config::Source) -> anyhow::Result<kube::Client> {
    let Some(url) = &settings.url else { return Ok(Config::infer().await?.try_into()?) };
    let (mut config, access) = (Config::new(url.expose().as_str().parse()?), settings.access());
    let secret = |secret: Option<&config::Secret>| secret.map(|secret| secret.expose().to_owned().into());
    let username = access.username.map(String::from);
    config.auth_info = AuthInfo {
        token: secret(access.bearer_token),
        username,
        password: secret(access.password),
        ..AuthInfo::default()
    };
    for (name, value) in access.headers {
        config.headers.push((name.parse()?, net::secret_header(value.expose())?));
    }
    if let Some(file) = access.ca_file {
        use rustls::pki_types::{CertificateDer, pem::PemObject};
        config.root_cert = Some(
            CertificateDer::pem_file_iter(file)?
                .map(|it| it.map(|it| it.to_vec()))
                .collect::<std::result::Result<_, _>>()?,
        );
    }
    Ok(config.try_into()?)
}

impl Kubernetes {
    pub(super) fn new(settings: &config::Source, lens: Lens) -> Self {
        Self {
            settings: settings.clone(),
            client: OnceCell::new(),
            lens: Arc::new(lens),
            turns: Semaphore::new(IN_FLIGHT),
        }
    }

    /// A pod's log comes through its node, which may be what is broken. So only lists are `patient`.
    async fn get(
        &self,
        patient: bool,
        request: std::result::Result<http::Request<Vec<u8>>, kube::core::request::Error>,
    ) -> Result<String> {
        let request = request.map_err(|error| HttpError::Malformed(error.to_string()))?;
        let client = self
            .client
            .get_or_try_init(|| connect(&self.settings))
            .await
            .map_err(|error| HttpError::Transport(format!("{error:#}")))?;
        let _turn = self.turns.acquire().await;
        let send = || async {
            tokio::time::timeout(TIMEOUT, client.request_text(request.clone()))
                .await
                .map_err(|_| HttpError::TimedOut)?
                .map_err(failure)
        };
        net::retrying(Instant::now() + TIMEOUT, |error| server::again(error).filter(|_| patient), send).await
    }

    /// Page by page. `keep` may trim each object, or fold it into something else.
    pub async fn list_as<T: Object, K>(
        &self,
        resource: Resource,
        among: Among<'_>,
        mut keep: impl FnMut(T) -> Option<K>,
    ) -> Result<Vec<K>> {
        let (mut kept, mut params) = (Vec::new(), ListParams::default().limit(PAGE));
        params.field_selector = Some(among.fields.to_owned()).filter(|fields| !fields.is_empty());
        loop {
            let (body, lens) =
                (self.get(true, resource.request(among.namespace).list(&params)).await?, self.lens.clone());
            let parse = move || {
                let mut page: Page<T> = serde_json::from_str(&body)?;
                page.items.iter_mut().flatten().for_each(|object| object.redact(&lens));
                Ok::<_, HttpError>(page)
            };
            let page =
                tokio::task::spawn_blocking(parse).await.map_err(|error| HttpError::Malformed(error.to_string()))??;
            kept.extend(page.items.into_iter().flatten().filter_map(&mut keep));
            params.continue_token = page.metadata.token.filter(|token| !token.is_empty());
            match params.continue_token {
                None => return Ok(kept),
                Some(_) if kept.len() >= MOST_OBJECTS => {
                    return Err(HttpError::Malformed(format!(
                        "there are more than {MOST_OBJECTS}; give the alert a namespace label"
                    )));
                }
                Some(_) => {}
            }
        }
    }

    pub async fn list<T: Object>(&self, resource: Resource, among: Among<'_>) -> Result<Vec<T>> {
        self.list_as(resource, among, Some).await
    }

    /// Whether a kind may be listed.
    pub async fn try_listing(&self, resource: Resource) -> Result<()> {
        self.get(true, resource.request(None).list(&ListParams::default().limit(1))).await.map(drop)
    }

    /// Its last lines, oldest first.
    pub async fn log(&self, LogOf { pod, container, previous, lines }: LogOf<'_>) -> Result<Vec<LogLine>> {
        let (container, tail_lines) = (Some(container.into()), Some(lines));
        let params = LogParams {
            container,
            previous,
            tail_lines,
            limit_bytes: Some(LOG_BYTES),
            timestamps: true,
            ..LogParams::default()
        };
        let body = self.get(false, Resource::PODS.request(Some(&pod.namespace)).logs(&pod.name, &params)).await?;
        let line = |written: &str| {
            let (at, text) = written.split_once(' ')?;
            Some(self.lens.line(at.parse::<Time>().ok()?, text, None))
        };
        Ok(body.lines().filter_map(line).collect())
    }
}
