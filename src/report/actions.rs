//! What to do about a suspect: what its mechanism calls for, or else how to look at it.

use crate::domain::{Action, Danger, Locale, Mechanism, Suspect, Target, text};

const MOST: usize = 4;

struct Writer<'a> {
    target: &'a Target,
    locale: &'a Locale,
}

fn plain(name: &Option<String>) -> Option<&str> {
    name.as_deref().filter(|name| text::is_plain(name))
}

impl Writer<'_> {
    fn action(&self, key: &str, command: Option<String>) -> Action {
        Action { label: self.locale.fill(key, &[("target", &self.target.name())]), command, danger: Danger::Low }
    }

    fn for_mechanism(&self, mechanism: Mechanism) -> Option<Action> {
        let is_a_service = self.target.service.is_some();
        let key = match mechanism {
            Mechanism::TrafficSurge => "action.limit_rate",
            Mechanism::Exception => "action.find_exception",
            Mechanism::AccessDenied => "action.check_access",
            Mechanism::Certificate => "action.renew_certificate",
            Mechanism::Dns => "action.check_name",
            Mechanism::Network => "action.inspect_network",
            Mechanism::Down if is_a_service => "action.start_again",
            Mechanism::Cpu | Mechanism::Slow if is_a_service => "action.profile",
            Mechanism::MemoryGrowth | Mechanism::OutOfMemory if is_a_service => "action.inspect_heap",
            _ => return None,
        };
        Some(self.action(key, None))
    }

    fn ways_to_look(&self) -> Vec<Action> {
        let Target { pid, cmd, file, pod, namespace, .. } = self.target;
        if let Some(pid) = pid {
            let stop =
                Action { danger: Danger::High, ..self.action("action.stop_process", Some(format!("kill {pid}"))) };
            return vec![
                self.action("action.inspect_process", Some(format!("ps -o pid,user,%cpu,rss,etime,args -p {pid}"))),
                stop,
            ];
        }
        let look = match (plain(pod), plain(namespace)) {
            _ if cmd.is_some() => {
                self.action("action.inspect_process", plain(cmd).map(|cmd| format!("pgrep -a {cmd}")))
            }
            _ if file.is_some() => {
                let folder = plain(file).filter(|file| file.starts_with('/'));
                self.action(
                    "action.inspect_disk",
                    folder.map(|folder| format!("du -xh -d 2 {folder} | sort -h | tail")),
                )
            }
            (Some(pod), Some(namespace)) => {
                self.action("action.inspect_pod", Some(format!("kubectl -n {namespace} describe pod {pod}")))
            }
            (Some(pod), None) => self.action(
                "action.inspect_pod",
                Some(format!("kubectl get pods -A -o wide --field-selector metadata.name={pod}")),
            ),
            (None, _) => return Vec::new(),
        };
        vec![look]
    }
}

pub(super) fn actions(Suspect { target, signals, mechanism, .. }: &Suspect, locale: &Locale) -> Vec<Action> {
    let (writer, mut actions) = (Writer { target, locale }, Vec::<Action>::new());
    let telling = signals.iter().enumerate().filter(|(place, signal)| *place == 0 || signal.mechanism == *mechanism);
    for advice in telling.flat_map(|(_, signal)| &signal.advice) {
        let action =
            Action { label: advice.label.text(locale).into(), command: advice.command.clone(), danger: advice.danger };
        actions.extend((!actions.iter().any(|known| known.label == action.label)).then_some(action));
    }
    let has_advice = !actions.is_empty();
    actions.extend(
        signals.iter().any(|signal| signal.kind.is_change()).then(|| writer.action("action.review_change", None)),
    );
    if !has_advice {
        actions.extend(
            mechanism.and_then(|mechanism| writer.for_mechanism(mechanism)).into_iter().chain(writer.ways_to_look()),
        );
    }
    actions.extend(actions.is_empty().then(|| writer.action("action.inspect", None)));
    actions.truncate(MOST);
    actions
}
