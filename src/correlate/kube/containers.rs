//! Pods that have a node, and whose containers don't start or don't last.

use std::time::Duration;

use super::{
    fault::{Fault, POD, WORKLOAD},
    view::View,
};
use crate::{
    correlate::lines,
    domain::{Level, Mechanism::*, cluster::*},
};

/// A container that has been up for this long has got over its crash.
const SETTLED: Duration = Duration::from_secs(180);
/// One restart is a hint.
const ONCE: f32 = 1.2;
const QUOTE: usize = 200;

fn has_any(text: &str, words: &[&str]) -> bool {
    let lower = text.to_lowercase();
    words.iter().any(|word| lower.contains(word))
}

/// The innermost part of an error that was wrapped many times.
fn innermost(message: &str) -> &str {
    let starts = message.rmatch_indices(": ").map(|(place, _)| place + 2).chain([0]);
    starts.map(|start| &message[start..]).take_while(|rest| rest.len() <= QUOTE).last().unwrap_or(message)
}

fn out_of_memory(container: &Container) -> Fault {
    let fault =
        container.resources.limits.get("memory").map_or(Fault::new(OutOfMemory, "oom_unlimited"), |limit| {
            Fault::new(OutOfMemory, "oom").with("limit", limit)
        });
    fault.with("container", &container.name).mend(&["edit", WORKLOAD])
}

impl<'a> View<'a> {
    fn not_pulled(&self, pod: &'a Pod, container: &Container, waiting: &State) -> Fault {
        let failure = self.warning(&pod.metadata, |event| event.message.starts_with("Failed to pull image"));
        let message = failure.map_or(&waiting.message, |event| &event.message).replace(&container.image, "");
        let lacks_secret = self.warning(&pod.metadata, |event| event.reason == "FailedToRetrieveImagePullSecret");
        let secret = lacks_secret.and_then(|event| event.message.split(['(', ')']).nth(1));
        let key = match () {
            () if has_any(&message, &["no such host", "lookup ", "name resolution"]) => "image_dns",
            () if has_any(
                &message,
                &["toomanyrequests", "rate limit", "x509", "i/o timeout", "connection refused"],
            ) =>
            {
                "image_other"
            }
            () if secret.is_some() && !has_any(&message, &["not found"]) => "image_secret",
            () if has_any(&message, &["not found", "manifest unknown", "does not exist"])
                || waiting.reason == "InvalidImageName" =>
            {
                "image_missing"
            }
            () if has_any(&message, &["authoriz", "authenticat", "denied", "forbidden"]) => "image_denied",
            () => "image_other",
        };
        let fault =
            Fault::new(ImagePull, key).with("image", &container.image).with("secret", secret.unwrap_or_default());
        fault.with("message", innermost(&message)).look(&["describe", "pod", POD]).mend(&["edit", WORKLOAD])
    }

    fn not_set_up(&self, pod: &'a Pod, container: &Container) -> Option<Fault> {
        let is_of_setup = |event: &Event| {
            ["FailedMount", "FailedAttachVolume", "FailedCreatePodSandBox"].contains(&event.reason.as_str())
        };
        let event =
            self.warning(&pod.metadata, |event| is_of_setup(event) && !event.message.starts_with("Unable to attach"))?;
        let fault = match event.reason.as_str() {
            _ if event.message.contains("OOM-killed") => out_of_memory(container),
            "FailedCreatePodSandBox" => Fault::new(Network, "sandbox").with("message", innermost(&event.message)),
            _ => Fault::new(MissingConfig, "mount").with("message", &event.message),
        };
        Some(fault.look(&["describe", "pod", POD]))
    }

    /// The first of the run of error lines that a log ends with, unless an exception is its very last word.
    fn last_words(&self, pod: &Pod, container: &str) -> Option<String> {
        let all = self.cluster.last_lines.get(&pod.log_name(container))?;
        let said: Vec<_> = all.iter().filter(|line| !line.trim().is_empty() && !lines::is_a_frame(line)).collect();
        let is_error = |line: &&&String| lines::read(line).gravity() > Level::Info;
        let closing = said.iter().rev().skip_while(|line| !is_error(line)).take_while(is_error);
        let cause = said.iter().rev().find(|line| lines::is_a_cause(line)).or(closing.last()).or(said.last());
        cause.map(|line| lines::read(line).quote(QUOTE))
    }

    fn crashed(&self, pod: &'a Pod, container: &Container, status: &ContainerStatus, end: &State) -> Fault {
        let line = self.last_words(pod, &container.name).unwrap_or_else(|| innermost(&end.message).into());
        let mount = container
            .volume_mounts
            .iter()
            .filter(|mount| !mount.read_only)
            .max_by_key(|mount| line.contains(&mount.mount_path));
        let fault = match mount.filter(|_| has_any(&line, &["permission denied", "eacces"])) {
            Some(mount) => Fault::new(AccessDenied, "crash_volume").with("path", &mount.mount_path),
            None if status.restart_count == 0 && pod.is_over() => Fault::new(JobFailed, "exited"),
            None => Fault::new(CrashLoop, "crash"),
        };
        let previous = if status.state.terminated.is_some() { "--tail=50" } else { "--previous" };
        fault.with("code", end.exit_code).with("line", if line.is_empty() { &end.reason } else { &line }).look(&[
            "logs",
            POD,
            "-c",
            &container.name,
            previous,
        ])
    }

    fn ended(&self, pod: &'a Pod, container: &'a Container, status: &ContainerStatus) -> Option<Fault> {
        let up_since = status.state.running.as_ref().and_then(|running| running.started_at);
        let has_settled = status.ready
            && up_since.is_some_and(|since| self.window.end.since(since) > SETTLED * status.restart_count.clamp(1, 3));
        let end = status.crash().filter(|_| !has_settled)?;
        let is_killed = end.reason == "OOMKilled" || end.message.contains("OOM-killed");
        let fault = is_killed.then(|| out_of_memory(container)).or_else(|| self.killed_by_probe(pod, container));
        let fault = fault.unwrap_or_else(|| self.crashed(pod, container, status, end));
        // A pod that has run for days began to fail at some time since.
        let began =
            self.warning(&pod.metadata, |event| event.reason == "BackOff").map(Event::first_at).or(end.finished_at);
        Some(
            if status.ready && status.restart_count == 1 && !is_killed { fault.strength(ONCE) } else { fault }
                .since(began),
        )
    }

    pub(super) fn failing(&self, pod: &'a Pod) -> Option<Fault> {
        if pod.status.reason == "Evicted" {
            let since = self.warning(&pod.metadata, |event| event.reason == "Evicted").map(Event::first_at);
            return Some(
                Fault::new(Evicted, "evicted")
                    .with("message", &pod.status.message)
                    .since(since)
                    .look(&["describe", "pod", POD]),
            );
        }
        pod.containers().find_map(|(container, status)| {
            match status.state.waiting.as_ref().map(|waiting| (waiting.reason.as_str(), waiting)) {
                Some(("ErrImagePull" | "ImagePullBackOff" | "InvalidImageName" | "ErrImageNeverPull", waiting)) => {
                    Some(self.not_pulled(pod, container, waiting))
                }
                Some(("CreateContainerConfigError" | "CreateContainerError", waiting)) => {
                    let told = self
                        .warning(&pod.metadata, |event| event.reason == "Failed")
                        .map(|event| &event.message)
                        .filter(|_| waiting.message.is_empty());
                    Some(
                        Fault::new(MissingConfig, "config")
                            .with("message", told.unwrap_or(&waiting.message))
                            .look(&["describe", "pod", POD]),
                    )
                }
                Some(("ContainerCreating" | "PodInitializing", _)) if status.restart_count == 0 => {
                    self.not_set_up(pod, container)
                }
                _ => self.ended(pod, container, status).or_else(|| self.not_ready(pod, container, status)),
            }
        })
    }
}
