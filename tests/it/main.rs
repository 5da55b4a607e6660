//! The one integration-test binary. Tests that need a server are ignored unless `tests/run` runs them.

/// Runs each named function, which takes a stack and a database, on SQLite and on PostgreSQL.
macro_rules! on_both_databases {
    ($($(#[$attribute:meta])* $name:ident),* $(,)?) => {$(
        mod $name {
            use crate::support::Stack;

            #[tokio::test]
            $(#[$attribute])*
            async fn sqlite() {
                let stack = Stack::new().await;
                super::$name(&stack, stack.sqlite().await).await;
            }

            #[tokio::test]
            #[ignore = "needs servers: tests/run"]
            async fn postgres() {
                let stack = Stack::new().await;
                super::$name(&stack, stack.postgres().await).await;
            }
        }
    )*};
}

mod agent;
mod chaos;
mod cli;
mod correlate;
mod deploy;
mod fleet;
mod intake;
mod kubernetes;
mod lifecycle;
mod notify;
mod outages;
mod pages;
mod providers;
mod scenes;
mod sources;
mod store;
#[allow(dead_code, reason = "the benchmarks use the rest")]
mod support;
mod upgrade;
