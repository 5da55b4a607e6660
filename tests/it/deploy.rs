//! The files under deploy/.

use inquest::config::Config;

use crate::support::*;

const DEPLOY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/deploy");

#[test]
fn the_example_settings_show_the_defaults_and_load_with_every_example_turned_on() {
    let example = include_str!("../../deploy/inquest.toml");
    assert_eq!(
        format!("{:?}", Config::from_layers("example", example, []).unwrap()),
        format!("{:?}", Config::default())
    );
    let all: Vec<_> = example.lines().map(|line| line.strip_prefix("#>").unwrap_or(line)).collect();
    let config = Config::from_layers("example", &all.join("\n"), []).unwrap();
    assert_eq!((config.notify.len(), config.mcp.len(), config.sources.len()), (2, 2, 8));
}

#[tokio::test]
#[ignore = "needs servers: tests/run"]
async fn the_receiver_and_the_rules_pass_their_own_tools_and_name_real_metrics() {
    let stack = Stack::new().await;
    for (program, arguments) in [
        ("amtool", format!("check-config {DEPLOY}/alertmanager.yml")),
        ("promtool", format!("check rules {DEPLOY}/rules.yml")),
    ] {
        let checked = stack.command(program, &arguments).output().unwrap();
        assert!(checked.status.success(), "{checked:?}");
    }
    let page = stack.start("serve", &[&Model::slow().await.config()]).await.get("/metrics").await;
    let used =
        [include_str!("../../deploy/rules.yml"), include_str!("../../deploy/kubernetes/autoscaler.yaml")].concat();
    for name in regex::Regex::new(r"inquest_[a-z_]+").unwrap().find_iter(&used) {
        assert!(text(&page).contains(&format!("# TYPE {} ", name.as_str().trim_end_matches("_total"))), "{name:?}");
    }
}
