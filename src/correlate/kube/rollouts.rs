//! A rollout is a change: what differs between a Deployment's last two ReplicaSets.

use std::collections::{BTreeMap, BTreeSet};

use super::view::{App, View};
use crate::{
    correlate::Clue,
    domain::{Kind, Signal, cluster::*, text},
};

const STRENGTH: f32 = 4.0;
/// In characters.
const QUOTE: usize = 200;

fn described(probe: &Probe) -> String {
    let request = [("HTTP", &probe.http_get), ("gRPC", &probe.grpc), ("TCP", &probe.tcp_socket)]
        .into_iter()
        .find_map(|(name, it)| Some((name, it.as_ref()?)));
    let asks = request
        .and_then(|(name, request)| Some(format!("{name} :{}{}", request.port.as_ref()?, request.path)))
        .unwrap_or("exec".into());
    format!("{asks} after {} s, {}×{} s", probe.initial_delay_seconds, probe.failure_threshold, probe.period_seconds)
}

/// What people change, by name.
fn settings(spec: &PodSpec) -> BTreeMap<String, String> {
    let mut all = BTreeMap::new();
    for (place, container) in spec.containers.iter().chain(&spec.init_containers).enumerate() {
        let Container { name, image, env, resources, liveness_probe, readiness_probe, startup_probe, .. } = container;
        let mut add =
            |what: String, value: String| all.insert(if place == 0 { what } else { format!("{name}'s {what}") }, value);
        add("image".into(), image.rsplit('/').next().unwrap_or(image).into());
        env.iter().for_each(|variable| drop(add(variable.name.clone(), variable.value.clone())));
        for (sort, amounts) in [("limit", &resources.limits), ("request", &resources.requests)] {
            amounts.iter().for_each(|(resource, amount)| drop(add(format!("{resource} {sort}"), amount.clone())));
        }
        for (sort, probe) in [("liveness", liveness_probe), ("readiness", readiness_probe), ("startup", startup_probe)]
        {
            probe.iter().for_each(|probe| drop(add(format!("{sort} probe"), described(probe))));
        }
    }
    all.extend((!spec.node_selector.is_empty()).then(|| ("nodeSelector".into(), show_labels(&spec.node_selector))));
    all
}

fn differences(old: &PodSpec, new: &PodSpec) -> Vec<String> {
    let (old, new) = (settings(old), settings(new));
    let changed = old
        .keys()
        .chain(new.keys())
        .collect::<BTreeSet<_>>()
        .into_iter()
        .filter(|name| old.get(*name) != new.get(*name));
    let shown = |value: Option<&String>| value.map_or("-".into(), String::clone);
    changed.map(|name| format!("{name} {} → {}", shown(old.get(name)), shown(new.get(name)))).collect()
}

impl<'a> View<'a> {
    fn rollout(&self, app: &App<'a>, sets: &[&Workload]) -> Option<Clue> {
        let now = &app.workload?.spec.template.spec;
        let current =
            sets.iter().filter(|set| set.spec.template.spec == *now).max_by_key(|set| set.metadata.created_at())?;
        let before = sets
            .iter()
            .filter(|set| set.metadata.name != current.metadata.name)
            .max_by_key(|set| set.metadata.created_at())?;
        // A rollback takes an old ReplicaSet up again.
        let at = if before.metadata.created_at() > current.metadata.created_at() {
            app.edited_at()
        } else {
            current.metadata.created_at()
        };
        let quote = Some(text::line(&differences(&before.spec.template.spec, now).join("; "), QUOTE))
            .filter(|quote| !quote.is_empty());
        (at >= self.window.start)
            .then(|| Clue::event(app.target(), Signal { quote, ..Signal::new(Kind::Rollout, at) }, STRENGTH))
    }

    pub(super) fn rollouts(&self) -> Vec<Clue> {
        let mut owned: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for set in &self.cluster.replica_sets {
            set.metadata.owner_references.iter().for_each(|owner| {
                owned.entry((set.metadata.namespace.as_str(), owner.name.as_str())).or_default().push(set)
            });
        }
        owned.iter().filter_map(|(key, sets)| self.rollout(self.apps.get(key)?, sets)).collect()
    }
}
