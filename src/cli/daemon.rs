//! `manager`, `investigator` and `serve`.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use axum::serve::ListenerExt;
use futures::future::OptionFuture;
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
};
use tokio_util::sync::CancellationToken;

use crate::{
    app::App,
    config::Config,
    health::{self, Health},
    investigator::Pod,
    manager,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Manager,
    Investigator,
    Both,
}

/// Cancelled by SIGTERM or Ctrl-C.
pub fn shutdown_signal() -> Result<CancellationToken> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let shutdown = CancellationToken::new();
    let on_signal = shutdown.clone();
    tokio::spawn(async move {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
        on_signal.cancel();
    });
    Ok(shutdown)
}

pub async fn run(config: Config, role: Role) -> Result<()> {
    ensure!(
        role == Role::Both || config.queue.redis_url.is_some(),
        "separate processes need Redis: set queue.redis_url (or INQUEST_QUEUE__REDIS_URL), or run `inquest serve`"
    );
    let (setting, address) = match role {
        Role::Investigator => ("investigator.listen", config.investigator.listen),
        _ => config.check_exposure().map(|()| ("server.listen", config.server.listen))?,
    };
    let listener =
        TcpListener::bind(address).await.with_context(|| format!("can't listen on {address}; see `{setting}`"))?;
    let app = App::open(config).await?;
    serve(app, role, listener, shutdown_signal()?).await
}

pub async fn serve(app: App, role: Role, listener: TcpListener, shutdown: CancellationToken) -> Result<()> {
    let pod = OptionFuture::from((role != Role::Manager).then(|| Pod::boot(app.clone(), shutdown.clone())))
        .await
        .transpose()?;
    let health = Health { app: app.clone(), needs_queue: role == Role::Investigator, shutdown: shutdown.clone() };
    let router: axum::Router = match role {
        Role::Investigator => health::routes(health).into(),
        _ => {
            tokio::spawn(shutdown.clone().run_until_cancelled_owned(manager::keep_up(app)));
            manager::router(health)
        }
    };
    tracing::info!("listening on http://{}", listener.local_addr()?);
    let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
    let router = router.into_make_service_with_connect_info::<std::net::SocketAddr>();
    let http = tokio::spawn(
        axum::serve(listener, router).with_graceful_shutdown(shutdown.clone().cancelled_owned()).into_future(),
    );
    match pod {
        Some(pod) => tokio::spawn(pod.work()).await?,
        None => shutdown.cancelled().await,
    }
    // A client that holds its request open must not hold up the exit.
    let _ = tokio::time::timeout(Duration::from_secs(5), http).await;
    Ok(())
}
