//! Who calls whom: from the settings, traces and metrics' labels, and from log lines that name a known thing.

use std::{collections::BTreeSet, net::IpAddr, sync::Arc};

use super::{Map, is_like};
use crate::{
    correlate::{Observations, logs::Trend},
    domain::{Target, without_port},
    knowledge::{Blames, Explained, Knowledge, System},
    scene::Question,
};

/// A plain word such as `user` or `search` names a service only after or before one of these.
const BEFORE_A_CALLEE: &str =
    "to call calling called upstream backend service host dial peer dependency target callee via reach";
const AFTER_A_CALLEE: &str =
    "returned responded answered replied timed unavailable unreachable refused call request service";
/// After one of these, a name is the caller's.
const BEFORE_A_CALLER: &str = "client caller user source referer";
const INSIDE: [&str; 6] = ["svc", "local", "internal", "consul", "lan", "corp"];
/// A client's metrics link it to a kind of system only while there are so few of that kind.
const FEW: usize = 2;

fn is_among(word: Option<&&str>, words: &str) -> bool {
    word.is_some_and(|word| words.split(' ').any(|known| known.eq_ignore_ascii_case(word)))
}

/// The `host:port` of an address that may have a scheme, credentials and a path.
fn authority(address: &str) -> &str {
    let rest = address.split_once("://").map_or(address, |(_, rest)| rest);
    let authority = rest.split('/').next().unwrap_or(rest);
    authority.rsplit('@').next().unwrap_or(authority)
}

impl Map {
    pub(super) fn learn_calls(&mut self, question: &Question, observed: &[Arc<Observations>], knowledge: &Knowledge) {
        for (caller, callee) in &question.edges {
            let [caller, callee] = [caller, callee].map(|name| self.configured(name));
            self.add_call(caller, callee);
        }
        for it in observed {
            for (caller, callee) in &it.sightings.calls {
                self.add_call(self.entity(&it.placed(caller)), self.callee(&it.placed(callee)));
            }
            for (victim, cause) in &it.sightings.dependencies {
                self.graph.add(self.entity(&it.placed(victim)), self.entity(&it.placed(cause)));
            }
        }
        self.learn_probes();
        let names: Vec<_> = self.services.keys().filter(|name| !self.systems.contains_key(*name)).cloned().collect();
        for system in knowledge.systems().filter(|system| !system.ports.is_empty()) {
            names.iter().filter(|name| is_like(system, name)).for_each(|name| self.note_system(name, system));
        }
        for it in observed {
            it.trends.iter().for_each(|trend| self.learn_from_line(&self.entity(&it.placed(&trend.writer)), trend));
        }
        for it in observed {
            it.sightings
                .clients
                .iter()
                .for_each(|(client, system)| self.learn_client(self.entity(&it.placed(client)), system));
        }
    }

    fn add_call(&mut self, caller: Target, callee: Target) {
        [&caller, &callee].into_iter().for_each(|entity| self.add_service(entity.clone()));
        self.graph.add(caller, callee);
    }

    /// `cart`, or `shop/cart` unless a service has that very name.
    pub(super) fn configured(&self, name: &str) -> Target {
        let typed = Some(Target::typed(name))
            .filter(|typed| !self.services.contains_key(name) && self.services.contains_key(&typed.name()));
        self.entity(&typed.unwrap_or_else(|| Target::service(name)))
    }

    /// A probed address depends on the service that answers there.
    fn learn_probes(&mut self) {
        let probed: Vec<_> = self
            .observed
            .iter()
            .filter(|entity| entity.service.as_ref().is_some_and(|name| name.contains([':', '.'])))
            .cloned()
            .collect();
        for probe in probed {
            if let Some(service) = self.at_address(&probe.name(), &probe) {
                self.graph.add(probe, service);
            }
        }
    }

    fn known(&self, name: &str, near: &Target) -> Option<Target> {
        let entities = self.services.get(self.name(name))?;
        let nearest = entities.iter().filter(|entity| crate::domain::may_agree(&entity.cluster, &near.cluster));
        nearest.min_by_key(|entity| !entity.may_share_scope_with(near)).cloned()
    }

    /// The service at `host:port`, by its address, its name in DNS, or its system's port.
    fn at_address(&self, address: &str, near: &Target) -> Option<Target> {
        let address = authority(address).replace("localhost", "127.0.0.1");
        let host = without_port(&address);
        if let Some(known) =
            self.addresses.get(&address).or(self.addresses.get(&address.replace("127.0.0.1", "localhost")))
        {
            return Some(known.clone());
        }
        let by_name = || {
            let mut labels = host.split('.');
            let (name, namespace) = (labels.next()?, labels.next());
            // `api.example.com` is not our `api`.
            let is_our_namespace =
                self.services.get(self.name(name))?.iter().any(|entity| entity.namespace.as_deref() == namespace);
            let is_inside =
                namespace.is_none() || is_our_namespace || labels.chain(namespace).any(|label| INSIDE.contains(&label));
            is_inside.then_some(())?;
            self.known(
                name,
                &Target { namespace: namespace.map(String::from).or(near.namespace.clone()), ..near.scope() },
            )
        };
        let by_host = || {
            let there =
                self.addresses.iter().filter(|(known, _)| without_port(known) == host && !host.starts_with("127."));
            let there: BTreeSet<_> = there.map(|(_, service)| service).collect();
            there.first().copied().filter(|_| there.len() == 1).cloned()
        };
        let by_port = || {
            let port = address.strip_prefix(host)?.strip_prefix(':')?.parse().ok()?;
            let listening = self.instances(near, |system| system.role.is_none() && system.ports.contains(&port));
            listening.first().filter(|_| listening.len() == 1).cloned()
        };
        host.parse::<IpAddr>().is_err().then(by_name).flatten().or_else(by_host).or_else(by_port)
    }

    /// The entity that a caller's label names. One that is not known is an outside dependency.
    pub(in crate::correlate) fn callee(&self, named: &Target) -> Target {
        let name = named.name();
        // A proxy's backends have names such as `be_web` or `outbound|80||web.shop.svc`.
        let by_a_word = || {
            let words =
                name.split(['|', '_', '-', '@']).filter_map(|word| self.known(word.split(['.', ':']).next()?, named));
            let found: BTreeSet<_> = words.filter(|entity| self.is_observed(entity)).collect();
            let is_backend = name.contains('|')
                || name
                    .split(['_', '-'])
                    .any(|word| ["be", "bk", "backend", "servers", "pool", "cluster", "upstream"].contains(&word));
            found.first().filter(|_| found.len() == 1 && is_backend).cloned()
        };
        let exact =
            self.known(&name, named).filter(|entity| entity.may_share_scope_with(named) || self.is_observed(entity));
        let is_an_address = name.contains([':', '.']) && !name.contains('|');
        exact
            .or_else(|| is_an_address.then(|| self.at_address(&name, named))?)
            .or_else(by_a_word)
            .unwrap_or_else(|| self.entity(named))
    }

    /// The entities of a kind of system that `near` could reach.
    fn instances(&self, near: &Target, is_meant: impl Fn(&System) -> bool) -> Vec<Target> {
        let names = self.systems.iter().filter(|(_, systems)| systems.iter().any(|system| is_meant(system)));
        names.filter_map(|(name, _)| self.known(name, near)).collect()
    }

    /// The other service that a line names: by its address, by a distinctive name, or in the words for a call.
    pub(in crate::correlate) fn named_in(&self, line: &str, writer: &Target) -> Option<Target> {
        let words = line
            .split(|c: char| !c.is_alphanumeric() && !"-_.:/@".contains(c))
            .map(|word| word.trim_matches([':', '.']));
        let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
        let named = |(place, word): (usize, &&str)| {
            let before = place.checked_sub(1).and_then(|place| words.get(place));
            let is_an_address = word.contains("://") || without_port(word) != *word || word.contains(".svc");
            // A client library is often named after its system, as in `redis.exceptions.TimeoutError`.
            let of_library =
                || word.split('.').filter_map(|part| self.known(part, writer)).find(|entity| self.is_store(entity));
            let entity = if is_an_address {
                self.at_address(word, writer)
            } else {
                self.known(word, writer).or_else(of_library)
            }?;
            let is_call = is_among(before, BEFORE_A_CALLEE) || is_among(words.get(place + 1), AFTER_A_CALLEE);
            let is_clear = is_an_address
                || is_call
                || word.contains('-')
                || word.ends_with("service")
                || self.graph.calls(writer, &entity)
                || self.is_store(&entity);
            (is_clear && entity != *writer && !is_among(before, BEFORE_A_CALLER)).then_some(entity)
        };
        let callee = words
            .iter()
            .enumerate()
            .filter_map(named)
            .find(|callee| !self.graph.calls(callee, writer) || self.graph.calls(writer, callee));
        callee.filter(|_| !self.is_store(writer))
    }

    /// Whose fault a known line tells of, and by which rule.
    pub(in crate::correlate) fn blamed_by<'a>(
        &self,
        trend: &'a Trend,
        writer: &Target,
    ) -> Option<(Target, &'a Explained)> {
        let blamed = |explained: &'a Explained| {
            let is_meant = |system: &System| system.name == explained.system.name;
            if explained.rule().about == Blames::Writer || self.systems_of(writer).any(|system| is_meant(system)) {
                return Some((writer.clone(), explained));
            }
            let (instances, named) = (self.instances(writer, is_meant), self.named_in(&trend.said, writer));
            let is_likelier = |it: &&Target| {
                (Some(*it) == named.as_ref(), self.graph.calls(writer, it), it.may_share_scope_with(writer))
            };
            instances.iter().rev().max_by_key(is_likelier).map(|instance| (instance.clone(), explained))
        };
        // A client's error can tell of a system that has no telemetry.
        let unseen = || {
            let telling = trend
                .rules
                .iter()
                .find(|it| it.rule().says.is_some() && !it.system.ports.is_empty() && it.system.role.is_none())?;
            Some((
                self.named_in(&trend.said, writer).unwrap_or_else(|| writer.neighbour(&telling.system.name)),
                telling,
            ))
        };
        trend.rules.iter().find_map(blamed).or_else(unseen)
    }

    fn learn_from_line(&mut self, writer: &Target, trend: &Trend) {
        if self.is_store(writer) {
            // A database names its clients, as in `orders@shop`.
            let users = trend
                .said
                .split_whitespace()
                .filter_map(|word| word.split_once('@').map(|(user, _)| user).or(word.strip_prefix("user=")));
            let clients: Vec<_> =
                users.filter_map(|user| self.known(user.trim_matches([',', '\'', '"']), writer)).collect();
            clients.into_iter().for_each(|client| self.graph.add(client, writer.clone()));
        } else if trend.is_trouble() {
            let blamed = self.blamed_by(trend, writer).map(|(blamed, _)| blamed);
            let callees: Vec<_> = self.named_in(&trend.said, writer).into_iter().chain(blamed).collect();
            callees.into_iter().for_each(|callee| self.add_call(writer.clone(), callee));
        }
    }

    fn learn_client(&mut self, client: Target, system: &System) {
        let instances = self.instances(&client, |it| it.name == system.name);
        let instances: Vec<_> =
            instances.into_iter().filter(|instance| instance.may_share_scope_with(&client)).collect();
        if instances.len() <= FEW
            && !self.is_store(&client)
            && !instances.iter().any(|instance| self.graph.calls(&client, instance))
        {
            instances.into_iter().for_each(|instance| self.graph.add(client.clone(), instance));
        }
    }

    /// The callees that a client's metric can be about, when no label says.
    pub(in crate::correlate) fn callees_measured_by(&self, metric: &str, caller: &Target) -> Vec<&Target> {
        let is_its_client = |callee: &&Target| {
            self.systems_of(callee).any(|system| system.clients.as_ref().is_some_and(|it| it.fits(metric)))
        };
        let stores: Vec<_> = self.graph.callees(caller).filter(is_its_client).collect();
        let is_over_http = metric.split('_').any(|word| ["http", "rpc", "grpc", "request", "requests"].contains(&word));
        let others = self.graph.callees(caller).filter(|callee| !is_over_http || !self.is_store(callee));
        if stores.is_empty() { others.collect() } else { stores }
    }
}
