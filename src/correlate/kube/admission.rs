//! Workloads whose pods don't exist: scaled to zero, refused by the API, or given up on.

use std::sync::LazyLock;

use regex::Regex;

use super::{
    fault::{Fault, WORKLOAD},
    view::{App, View},
};
use crate::correlate::lines::pattern;
use crate::domain::{
    Mechanism::*,
    cluster::{Quota, condition, quantity},
};

/// A rollout that is merely slow may have any cause.
const VAGUE: f32 = 2.0;

fn refusal(message: &str) -> Fault {
    static QUOTA: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"exceeded quota: ([^,]+), requested: ([^=]+)=([^, ]+).*?used: [^=]+=([^, ]+).*?limited: [^=]+=([^, ]+)",
        )
    });
    static ACCOUNT: LazyLock<Regex> = LazyLock::new(|| pattern(r#"serviceaccount "([^"]+)" not found"#));
    if let Some((_, [quota, resource, asked, used, limit])) = QUOTA.captures(message).map(|found| found.extract()) {
        let fault =
            Fault::new(LimitReached, "quota").with("quota", quota).with("resource", resource).with("asked", asked);
        return fault.with("used", used).with("limit", limit).look(&["describe", "resourcequota", quota]).mend(&[
            "edit",
            "resourcequota",
            quota,
        ]);
    }
    match ACCOUNT.captures(message).map(|found| found.extract()) {
        Some((_, [account])) => Fault::new(MissingConfig, "no_account")
            .with("account", account)
            .look(&["get", "serviceaccounts"])
            .mend(&["create", "serviceaccount", account]),
        None => Fault::new(AccessDenied, "refused")
            .with("message", message.split_once("is forbidden: ").map_or(message, |(_, why)| why))
            .look(&["describe", WORKLOAD]),
    }
}

impl<'a> View<'a> {
    /// The quota that would refuse one more of these resources. `key` names the sentence for what is missing.
    pub(super) fn full_quota(
        &self,
        namespace: &str,
        key: &'static str,
        is_meant: impl Fn(&str) -> bool,
    ) -> Option<Fault> {
        let full = |Quota { metadata, status }: &Quota| {
            let is_full = |(resource, limit): &(&String, &String)| {
                // A claim that was never created has no known size, so any quota on storage may have refused it.
                let share = if resource.ends_with("storage") { 0.0 } else { 1.0 };
                is_meant(resource)
                    && status.used.get(*resource).and_then(|used| quantity(used))
                        >= quantity(limit).map(|limit| share * limit)
            };
            let (resource, limit) = status.hard.iter().find(is_full)?;
            let fault = Fault::new(LimitReached, key)
                .with("quota", &metadata.name)
                .with("resource", resource)
                .with("limit", limit);
            Some(fault.with("used", status.used.get(resource)?).look(&["describe", "resourcequota", &metadata.name]))
        };
        self.cluster.quotas.iter().filter(|quota| quota.metadata.namespace == namespace).find_map(full)
    }

    pub(super) fn not_created(&self, app: &App<'a>) -> Option<Fault> {
        let workload = app.workload?;
        if workload.spec.replicas == Some(0) {
            let since = self.complaint(None, &[app.name]).max(Some(app.edited_at()));
            return Some(Fault::new(NoReplicas, "zero").since(since).mend(&["scale", WORKLOAD, "--replicas=1"]));
        }
        if let Some(failure) = condition(&workload.status.conditions, "ReplicaFailure").filter(|it| it.status == "True")
        {
            // The condition keeps its first message, while the events have the newest.
            let sets = self.cluster.replica_sets.iter().filter(|set| {
                set.metadata.namespace == app.namespace
                    && set.metadata.owner_references.iter().any(|owner| owner.name == app.name)
            });
            let newest = sets
                .filter_map(|set| self.warning(&set.metadata, |event| event.reason == "FailedCreate"))
                .max_by_key(|event| event.last_at());
            return Some(
                refusal(newest.map_or(&failure.message, |event| &event.message))
                    .since(failure.last_transition_time)
                    .since(app.edited_at()),
            );
        }
        let wanted = workload.spec.replicas.or(workload.status.desired_number_scheduled).unwrap_or(1);
        let lacks_pods = self.cluster.pods.is_some()
            && app.pods.len() < wanted as usize
            && workload.status.conditions.iter().all(|it| it.kind != "Complete");
        let refused =
            self.warning(&workload.metadata, |event| event.reason == "FailedCreate").filter(|_| lacks_pods)?;
        Some(refusal(&refused.message).since(refused.first_at()))
    }

    /// For a workload in none of whose pods a fault shows.
    pub(super) fn stalled(&self, app: &App<'a>) -> Option<Fault> {
        let conditions = &app.workload?.status.conditions;
        let failed = condition(conditions, "Failed")
            .filter(|it| it.status == "True")
            .map(|it| (Fault::new(JobFailed, "job"), it));
        let stuck = condition(conditions, "Progressing").filter(|it| it.reason == "ProgressDeadlineExceeded");
        let stuck =
            stuck.map(|it| (Fault::new(BadChange, "stuck").strength(VAGUE).mend(&["rollout", "undo", WORKLOAD]), it));
        failed.or(stuck).map(|(fault, it)| {
            fault.with("message", &it.message).since(it.last_transition_time).look(&["describe", WORKLOAD])
        })
    }
}
