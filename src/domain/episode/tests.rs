use rand::{RngExt, SeedableRng, rngs::StdRng};

use super::{Sender::*, *};

/// Seconds from a moment at which all the tests begin.
fn at(seconds: i64) -> Time {
    Time((1_800_000_000 + seconds) * 1000)
}

fn notice(sender: Sender, resolved: bool, start: Option<i64>, end: Option<i64>) -> Notice {
    let (starts_at, ends_at) = (start.map(at), end.map(at));
    Notice { sender, fingerprint: String::new(), resolved, starts_at, ends_at, alert: Alert::default() }
}

fn firing(start: i64) -> Notice {
    notice(Webhook, false, Some(start), None)
}

fn resolved(start: i64, end: i64) -> Notice {
    notice(Webhook, true, Some(start), Some(end))
}

fn direct(start: i64, end: i64) -> Notice {
    notice(Direct, false, Some(start), Some(end))
}

/// The incidents of one fingerprint, oldest first.
#[derive(Default)]
struct Incidents(Vec<Episode>);

impl Incidents {
    fn hear(&mut self, notice: &Notice, now: i64) {
        if let Step::Next(next) = notice.apply(self.0.last_mut(), at(now)) {
            self.0.push(next);
        }
    }

    fn open(&self, now: i64) -> Vec<bool> {
        self.0.iter().map(|episode| episode.is_open(at(now))).collect()
    }
}

/// Which incidents are open right after the last of these notices, each heard at its time.
fn open_after(notices: &[(i64, Notice)]) -> Vec<bool> {
    let mut incidents = Incidents::default();
    notices.iter().for_each(|(now, notice)| incidents.hear(notice, *now));
    incidents.open(notices[notices.len() - 1].0)
}

#[test]
fn a_webhook_alert_that_fires_again_with_its_old_start_reopens_its_incident() {
    assert_eq!(open_after(&[(0, firing(0)), (300, resolved(0, 240)), (301, firing(0))]), [true]);
    assert_eq!(open_after(&[(300, resolved(0, 240)), (301, firing(0))]), [true]);
    assert_eq!(open_after(&[(0, firing(0)), (300_000, firing(0))]), [true]);
}

#[test]
fn a_later_start_is_the_next_incident_and_an_old_resolution_leaves_it_open() {
    assert_eq!(open_after(&[(0, firing(0)), (200, firing(200)), (201, resolved(0, 100))]), [false, true]);
}

#[test]
fn a_start_in_the_future_hides_no_later_firing_or_resolution() {
    assert_eq!(open_after(&[(0, firing(600)), (1, resolved(600, 1)), (2, firing(2))]), [false, true]);
    assert_eq!(open_after(&[(0, firing(600)), (60, resolved(5, 60))]), [false]);
}

#[test]
fn a_resolution_counts_whichever_replicas_start_it_names() {
    assert_eq!(open_after(&[(7, firing(7)), (8, firing(0)), (100, resolved(0, 100))]), [false]);
    assert_eq!(open_after(&[(7, firing(7)), (100, resolved(0, 100)), (107, resolved(7, 107))]), [false]);
    assert_eq!(open_after(&[(7, direct(7, 247)), (130, direct(0, 100))]), [false]);
}

#[test]
fn a_direct_sender_whose_clock_is_wrong_fires_and_resolves() {
    for error in [-86_400, -300, -245, 0, 600] {
        let fires = [(0, direct(error, error + 240)), (60, direct(error, error + 300))];
        assert_eq!(open_after(&fires), [true], "{error}");
        let resolves = [(90, direct(error, error + 90)), (150, direct(error, error + 90))];
        assert_eq!(open_after(&[fires, resolves].concat()), [false], "{error}");
    }
    assert_eq!(open_after(&[(0, direct(-300, -60))]), [true]);
    assert_eq!(open_after(&[(0, direct(-230, 10)), (60, direct(-230, 70)), (120, direct(-230, 130))]), [true]);
}

#[test]
fn a_direct_alert_is_one_incident_until_its_end_passes() {
    assert_eq!(open_after(&[(0, direct(0, 240)), (200, direct(200, 440))]), [true]);
    assert_eq!(open_after(&[(0, direct(0, 240)), (500, direct(0, 740))]), [false, true]);
    assert_eq!(open_after(&[(100, direct(0, 100))]), [false]);
}

#[test]
fn a_plain_alert_is_one_incident_while_it_is_open() {
    let plain = |resolved| notice(Plain, resolved, None, None);
    assert_eq!(open_after(&[(0, plain(false)), (3000, plain(false))]), [true]);
    assert_eq!(open_after(&[(0, plain(false)), (4000, plain(false))]), [false, true]);
    assert_eq!(open_after(&[(0, plain(false)), (1, plain(true)), (2, plain(false))]), [false, true]);
    assert_eq!(open_after(&[(0, plain(true))]), [false; 0]);
    let dated = |resolved, start| notice(Plain, resolved, Some(start), None);
    assert_eq!(open_after(&[(0, dated(false, 600)), (1, plain(true)), (2, dated(false, 2))]), [false, true]);
}

const EVALUATION: i64 = 15;
const RESEND: i64 = 60;
const RESOLVED_RETENTION: i64 = 900;
const LEASE: i64 = 240;
const REPEAT_INTERVAL: i64 = 600;

/// What one replica holds, by its own clock.
#[derive(Clone, Copy)]
struct Held {
    start: i64,
    resolved_at: Option<i64>,
}

/// A Prometheus replica, posting directly or through an Alertmanager of its own.
struct Replica {
    sender: Sender,
    phase: i64,
    clock_error: i64,
    held: Option<Held>,
    sent_at: Option<i64>,
    /// Its messages are late by varying amounts, but keep their order.
    last_arrival: i64,
}

impl Replica {
    fn evaluate(&mut self, is_faulty: bool, now: i64) -> Option<Notice> {
        let clock = now + self.clock_error;
        let was_firing = self.held.is_some_and(|held| held.resolved_at.is_none());
        if is_faulty != was_firing {
            let start = self.held.filter(|_| was_firing).map_or(clock, |held| held.start);
            (self.held, self.sent_at) = (Some(Held { start, resolved_at: was_firing.then_some(clock) }), None);
        }
        let Held { start, resolved_at } = self.held?;
        let (interval, retention) = match self.sender {
            Direct => (RESEND, RESOLVED_RETENTION),
            _ => (REPEAT_INTERVAL, 0),
        };
        let is_due = |sent_at| now - sent_at >= interval && resolved_at.is_none_or(|end| clock - end < retention);
        self.sent_at.is_none_or(is_due).then(|| {
            self.sent_at = Some(now);
            match (self.sender, resolved_at) {
                (Direct, end) => direct(start, end.unwrap_or(clock + LEASE)),
                (_, Some(end)) => resolved(start, end),
                (_, None) => firing(start),
            }
        })
    }

    /// What arrives, and when, for a notice sent while the way is rough.
    fn deliver(&mut self, notice: Notice, now: i64, random: &mut StdRng) -> Vec<(i64, Notice)> {
        let mut notices = vec![notice; random.random_range(1..=2)];
        match (self.sender, self.held) {
            (Direct, _) if random.random_bool(0.2) => notices.clear(),
            // A gap between Prometheus and Alertmanager, which resolves the alert until it hears of it again.
            (Webhook, Some(Held { start, resolved_at: None })) if random.random_bool(0.3) => {
                notices.insert(0, resolved(start, now + self.clock_error));
            }
            _ => {}
        }
        self.last_arrival = self.last_arrival.max(now + random.random_range(0..40));
        notices.into_iter().map(|notice| (self.last_arrival, notice)).collect()
    }
}

#[test]
fn what_the_senders_hold_as_firing_is_what_ends_up_open() {
    const CHANGES_END: i64 = 3000;
    const CALM_FROM: i64 = CHANGES_END + 60;
    const CLOCK_ERROR: i64 = 900;
    // A resolution whose firing was lost, from a clock that is ahead, reads as firing until its time comes.
    const END: i64 = CALM_FROM + CLOCK_ERROR + 60;
    for seed in 0..4000 {
        let mut random = StdRng::seed_from_u64(seed);
        let sender = [Webhook, Direct][seed as usize % 2];
        let replica = |_| Replica {
            sender,
            phase: random.random_range(0..EVALUATION),
            clock_error: [0, 0, random.random_range(-CLOCK_ERROR..CLOCK_ERROR)][random.random_range(0..3)],
            held: None,
            sent_at: None,
            last_arrival: 0,
        };
        let mut replicas: Vec<_> = (0..1 + seed / 2 % 3).map(replica).collect();
        let (mut is_faulty, mut arrivals) = (true, Vec::new());
        for now in 0..END {
            is_faulty ^= (60..CHANGES_END).contains(&now) && random.random_ratio(1, 400);
            for replica in replicas.iter_mut().filter(|replica| now % EVALUATION == replica.phase) {
                if is_faulty && now < CHANGES_END && random.random_ratio(1, 200) {
                    // A restart.
                    replica.held = None;
                }
                match replica.evaluate(is_faulty, now) {
                    Some(notice) if now < CALM_FROM => arrivals.extend(replica.deliver(notice, now, &mut random)),
                    Some(notice) => arrivals.push((now.max(replica.last_arrival), notice)),
                    None => {}
                }
            }
        }
        arrivals.sort_by_key(|(arrival, _)| *arrival);
        let mut incidents = Incidents::default();
        for (arrival, notice) in &arrivals {
            incidents.hear(notice, *arrival);
            let open = incidents.open(*arrival).into_iter().filter(|is_open| *is_open).count();
            assert!(open <= 1 && (sender == Direct || notice.resolved || open == 1), "seed {seed} at {arrival}");
        }
        assert_eq!(incidents.open(END).contains(&true), is_faulty, "seed {seed}");
    }
}
