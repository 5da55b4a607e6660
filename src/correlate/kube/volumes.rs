//! Claims that find no volume: what the claim asks for, beside what the nearest volume has.

use super::{fault::Fault, view::View};
use crate::domain::{Mechanism::*, cluster::*};

fn class(storage: &Storage) -> &str {
    storage.storage_class_name.as_deref().unwrap_or_default()
}

/// Each way in which a volume does not fit, as its sentence, what is asked and what is offered.
fn mismatches(claim: &Storage, Volume { metadata, spec, .. }: &Volume) -> Vec<(&'static str, String, String)> {
    let size = |amounts: &Amounts| amounts.get("storage").cloned().unwrap_or_default();
    let (asked, offered) = (size(&claim.resources.requests), size(&spec.capacity));
    let lacks_a_mode = claim.access_modes.iter().any(|mode| !spec.access_modes.contains(mode));
    let quoted = |storage| format!("\"{}\"", class(storage));
    let all = [
        (class(claim) != class(spec)).then(|| ("claim_class", quoted(claim), quoted(spec))),
        (quantity(&asked) > quantity(&offered)).then_some(("claim_size", asked, offered)),
        lacks_a_mode.then(|| ("claim_mode", claim.access_modes.join(", "), spec.access_modes.join(", "))),
        claim
            .selector
            .as_ref()
            .filter(|selector| !selector.fits(&metadata.labels))
            .map(|it| ("claim_selector", it.to_string(), show_labels(&metadata.labels))),
        spec.claim_ref
            .as_ref()
            .map(|holder| ("claim_taken", String::new(), format!("{}/{}", holder.namespace, holder.name))),
    ];
    all.into_iter().flatten().collect()
}

impl<'a> View<'a> {
    fn pending(&self, Claim { metadata, spec, .. }: &'a Claim) -> Fault {
        let exists = |classes: &Vec<Named>| classes.iter().any(|it| it.metadata.name == class(spec));
        let failure = self.warning(metadata, |_| true);
        let volumes = self.cluster.volumes.iter().flatten().map(|volume| (mismatches(spec, volume), volume));
        let nearest = volumes
            .filter(|(ways, _)| !ways.is_empty())
            .min_by_key(|(ways, volume)| (ways.len(), volume.spec.claim_ref.is_some()));
        let has_its_class = nearest.as_ref().is_some_and(|(_, volume)| class(&volume.spec) == class(spec));
        let fault = match (self.cluster.storage_classes.as_ref().map(exists), failure, nearest) {
            (Some(false), ..) if !class(spec).is_empty() && !has_its_class => {
                Fault::new(MissingConfig, "claim_no_class").with("asked", class(spec)).look(&["get", "storageclasses"])
            }
            // Where a provisioner makes the volumes, those that exist are other claims'.
            (Some(true), Some(failure), _) => {
                Fault::new(Unschedulable, "claim_pending").with("message", &failure.message)
            }
            (.., Some((mut ways, volume))) => {
                let (key, asked, offered) = ways.remove(0);
                let fault = Fault::new(Unschedulable, key)
                    .with("asked", asked)
                    .with("offered", if offered.is_empty() { "-".into() } else { offered });
                fault.with("volume", &volume.metadata.name).look(&["get", "pv", "--show-labels"])
            }
            (_, failure, None) => {
                Fault::new(Unschedulable, if failure.is_some() { "claim_pending" } else { "claim_no_volume" })
                    .with("message", failure.map_or("", |it| &it.message))
            }
        };
        fault.look(&["describe", "pvc", &metadata.name])
    }

    /// For a pod that the scheduler holds back because of a claim.
    pub(super) fn unbound(&self, pod: &Pod, message: &str) -> Option<Fault> {
        let (claims, namespace) = (self.cluster.claims.as_ref()?, &pod.metadata.namespace);
        let names = pod.spec.volumes.iter().filter_map(|volume| volume.persistent_volume_claim.as_ref());
        names.filter(|_| message.to_lowercase().contains("persistentvolume")).find_map(|ClaimName { claim_name }| {
            let fault = match claims
                .iter()
                .find(|claim| (&claim.metadata.namespace, &claim.metadata.name) == (namespace, claim_name))
            {
                Some(claim) if claim.status.phase == "Bound" => return None,
                Some(claim) => self.pending(claim),
                None => {
                    let quota = self.full_quota(namespace, "quota_claim", |resource| {
                        resource.ends_with("requests.storage") || resource.ends_with("persistentvolumeclaims")
                    });
                    quota.unwrap_or_else(|| Fault::new(MissingConfig, "claim_missing").look(&["get", "pvc"]))
                }
            };
            Some(fault.with("claim", claim_name))
        })
    }
}
