use std::sync::LazyLock;

use proptest::{prelude::*, test_runner::RngSeed};

use super::*;

const SECRETS: &str = include_str!("../../../tests/fixtures/redaction/secrets.txt");
const ORDINARY: &str = include_str!("../../../tests/fixtures/redaction/ordinary.txt");
/// What `§` stands for: each form must hide each of these.
const PASSWORDS: [&str; 4] = ["hunter2", "Tr0ub4dor&3", "q7Zx2LmV9pRt4KwB8nYc", "9f86d081884c7d659a2feaa0c55ad015"];

static REDACTOR: LazyLock<Redactor> =
    LazyLock::new(|| Redactor::new("salt", &["configured-value".into()], &[Regex::new(r"card (\d{4})").unwrap()]));

fn pattern(text: &str) -> Regex {
    Regex::new(text).unwrap()
}

/// Cleaned, with `█` for each placeholder.
fn shown(text: &str) -> String {
    static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| pattern(r"\[redacted:[0-9a-f]{8}\]"));
    PLACEHOLDER.replace_all(&REDACTOR.clean(text), "█").into_owned()
}

/// A fixture's lines, with the marks that its header explains expanded.
fn cases(fixture: &str) -> impl Iterator<Item = String> {
    let filler = pattern(r"‹(mixed|upper|hex)(\d+)›");
    fixture.lines().filter(|line| !line.is_empty() && !line.starts_with("# ")).map(move |line| {
        let filled = filler.replace_all(line, |mark: &regex::Captures| {
            let alphabet = match &mark[1] {
                "mixed" => "q7Zx2LmV9pRt4KwB8nYc",
                "upper" => "Q7ZX2LMV5PRT4KWB",
                _ => "9f86d081884c7d65",
            };
            alphabet.chars().cycle().take(mark[2].parse().unwrap()).collect::<String>()
        });
        filled.replace('⏎', "\n").replace('␛', "\x1b")
    })
}

#[test]
fn secrets_go_and_their_surroundings_stay() {
    let marked = pattern("(?s)«.*?»|§");
    let mut failures = Vec::new();
    for case in cases(SECRETS) {
        let expected = marked.replace_all(&case, "█");
        let mut texts = PASSWORDS.iter().map(|password| case.replace('§', password).replace(['«', '»'], ""));
        if let Some(text) = texts.find(|text| shown(text) != expected) {
            failures.push(format!("{text:?}\n  gave {:?}", shown(&text)));
        }
    }
    assert!(failures.is_empty(), "{} failed:\n{}", failures.len(), failures.join("\n"));
}

#[test]
fn ordinary_lines_are_left_alone() {
    let damaged: Vec<_> = cases(ORDINARY).filter(|line| shown(line) != *line).map(|line| shown(&line)).collect();
    assert!(damaged.is_empty(), "{} failed:\n{}", damaged.len(), damaged.join("\n"));
}

#[test]
fn a_placeholder_follows_its_value() {
    let clean = |text| REDACTOR.clean(text).into_owned();
    assert_eq!(clean("pwd=one")[4..], clean("token=one")[6..]);
    assert_ne!(clean("pwd=one"), clean("pwd=two"));
}

#[test]
fn a_models_text_loses_only_what_is_configured() {
    let cleaned = REDACTOR.clean_configured("password=hunter2 configured-value\0");
    assert_eq!(cleaned, format!("password=hunter2 {}\u{fffd}", placeholder::of("configured-value", "salt")));
}

#[test]
fn a_label_is_judged_by_its_name_and_its_value() {
    let hidden = [("api_key", "two words"), ("authorization", "Basic abc"), ("secret", "hunter2"), ("DBPASS", "abc")];
    let kept =
        [("secret", "web-tls"), ("token_type", "access"), ("key", "node.kubernetes.io/unreachable"), ("pwd", "")];
    let cleaned = |name: &str, value: &str| {
        let mut labels = Labels::from([(name.into(), value.into())]);
        REDACTOR.clean_labels(&mut labels);
        REDACTOR.clean_labels(&mut labels);
        labels[name].clone()
    };
    for (name, value) in hidden {
        assert_eq!(cleaned(name, value), placeholder::of(value, "salt"), "{name}");
    }
    for (name, value) in kept {
        assert_eq!(cleaned(name, value), value);
    }
}

#[test]
fn a_quote_just_beyond_an_argument_is_no_part_of_it() {
    let text = r#"kubectl create secret a --from-literal=b{c="[d]"#;
    assert_eq!(shown(text), text);
}

#[test]
fn a_secret_is_hidden_to_its_end_however_long() {
    let long = PASSWORDS[2].repeat(500);
    for form in ["password=§ a=1", r#"{"token":"§"}"#, "Authorization: Bearer §", "<password>§</password>", "curl -u §"]
    {
        assert_eq!(shown(&form.replace('§', &format!("a:{long}"))), form.replace('§', "█"));
    }
}

/// In quadratic time, any of these would stall the suite.
#[test]
fn megabytes_of_triggers_are_read_to_the_end() {
    const MEGABYTE: usize = 1 << 20;
    for (unit, cleaned, size) in [
        ("mysql redis-cli -a x ", "mysql redis-cli -a █ ", 2 * MEGABYTE),
        ("a://b:", "a://b:", MEGABYTE),
        ("key=([", "key=([", MEGABYTE / 8),
    ] {
        let count = size / unit.len();
        assert!(shown(&(unit.repeat(count) + "\npwd=abc")) == cleaned.repeat(count) + "\npwd=█", "{unit}");
    }
}

/// Pieces of the fixtures and of syntax, in any order.
fn jumble() -> impl Strategy<Value = String> {
    let piece = pattern(r"\w+|\W");
    let pieces =
        cases(SECRETS).flat_map(|case| piece.find_iter(&case).map(|m| m.as_str().to_owned()).collect::<Vec<_>>());
    let piece =
        prop_oneof![9 => prop::sample::select(pieces.collect::<Vec<_>>()), 1 => any::<char>().prop_map(String::from)];
    prop::collection::vec(piece, 0..60).prop_map(|pieces| pieces.concat())
}

/// A case with a stray character or two.
fn mutated() -> impl Strategy<Value = String> {
    let case = prop::sample::select(cases(SECRETS).chain(cases(ORDINARY)).collect::<Vec<_>>());
    (case, any::<prop::sample::Index>(), "(?s).{0,2}").prop_map(|(case, index, stray)| {
        let mut text = case.replace('§', PASSWORDS[0]).replace(['«', '»'], "");
        text.insert_str(text.floor_char_boundary(index.index(text.len())), &stray);
        text
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_password_never_survives(before in ".{0,20}", after in ".{0,20}", secret in "Z[a-z0-9]{12}") {
        let text = format!("{before} password={secret} {after}");
        let cleaned = REDACTOR.clean(&text);
        prop_assert!(!cleaned.contains(&secret) && !cleaned.contains('\0'));
    }

    #[test]
    fn any_text_is_cleaned_once_and_for_all(text in prop_oneof![jumble(), mutated()]) {
        let cleaned = REDACTOR.clean(&text);
        prop_assert_eq!(&REDACTOR.clean(&cleaned), &cleaned);
    }
}
