//! Connections on which every call has a deadline.
//!
//! After a failover, a proxy may keep connections open and forward nothing on them. sqlx's own pool waits on such a
//! connection for ever when it takes it back, so this one closes whatever was left with a call unanswered.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use deadpool::managed::{self, Metrics, Object, PoolError, RecycleError, RecycleResult};
use sqlx::{
    Any, AnyConnection, AssertSqlSafe, Connection as _, Encode, Executor, FromRow, Type,
    any::{AnyArguments, AnyRow},
};
use tokio::time::timeout;

use super::{Error, Result, dialect::Dialect};

/// A little above PostgreSQL's `statement_timeout`, so that a server that is only slow says so itself.
const CALL_DEADLINE: Duration = Duration::from_secs(11);
const CONNECT_DEADLINE: Duration = Duration::from_secs(4);
const PING_DEADLINE: Duration = Duration::from_secs(2);
const WAIT_FOR_A_CONNECTION: Duration = Duration::from_secs(4);
/// A connection that has rested this long is pinged before it is used.
const RESTED: Duration = Duration::from_secs(1);

/// One database, and what all its connections have learned about it.
pub(super) struct Server {
    url: String,
    pub dialect: &'static Dialect,
    trouble: Mutex<Trouble>,
}

#[derive(Default)]
struct Trouble {
    /// When a call last went unanswered. Connections from before then share its fate.
    silent_at: Option<Instant>,
    out_of_space_at: Option<Instant>,
}

impl Server {
    pub fn new(url: String, dialect: &'static Dialect) -> Arc<Self> {
        Arc::new(Self { url, dialect, trouble: Mutex::default() })
    }

    fn trouble(&self) -> MutexGuard<'_, Trouble> {
        self.trouble.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn was_out_of_space_within(&self, period: Duration) -> bool {
        self.trouble().out_of_space_at.is_some_and(|at| at.elapsed() < period)
    }

    /// A connection outside any pool.
    pub async fn connect(&self) -> Result<AnyConnection> {
        let connect = async {
            let mut connection = AnyConnection::connect(&self.url).await?;
            connection.execute(self.dialect.setup).await?;
            Ok(connection)
        };
        self.answer(CONNECT_DEADLINE, connect).await
    }

    async fn answer<T>(&self, deadline: Duration, call: impl Future<Output = sqlx::Result<T>>) -> Result<T> {
        match timeout(deadline, call).await {
            Ok(Ok(answer)) => Ok(answer),
            Ok(Err(error)) if self.dialect.is_out_of_space(&error) => {
                self.trouble().out_of_space_at = Some(Instant::now());
                Err(Error::OutOfSpace)
            }
            Ok(Err(error)) => Err(Error::Database(error)),
            Err(_) => {
                self.trouble().silent_at = Some(Instant::now());
                Err(Error::Silent)
            }
        }
    }
}

struct Connector(Arc<Server>);

impl managed::Manager for Connector {
    type Type = AnyConnection;
    type Error = Error;

    async fn create(&self) -> Result<AnyConnection> {
        self.0.connect().await
    }

    async fn recycle(&self, connection: &mut AnyConnection, metrics: &Metrics) -> RecycleResult<Error> {
        if self.0.trouble().silent_at.is_some_and(|at| metrics.created < at) {
            return Err(RecycleError::Backend(Error::Silent));
        }
        if metrics.last_used() > RESTED {
            self.0.answer(PING_DEADLINE, connection.ping()).await?;
        }
        Ok(())
    }
}

#[derive(Clone)]
pub(super) struct Pool(managed::Pool<Connector>);

impl Pool {
    pub fn new(server: &Arc<Server>, size: usize) -> Self {
        let builder = managed::Pool::builder(Connector(server.clone())).max_size(size);
        let builder = builder.runtime(deadpool::Runtime::Tokio1).wait_timeout(Some(WAIT_FOR_A_CONNECTION));
        Self(builder.build().expect("a runtime is named"))
    }

    async fn connection(&self) -> Result<Connection> {
        let object = self.0.get().await.map_err(|error| match error {
            PoolError::Backend(error) => error,
            _ => Error::Busy,
        })?;
        Ok(Connection { object: Some(object), server: self.0.manager().0.clone(), is_sound: true })
    }

    pub async fn begin(&self) -> Result<Tx> {
        let mut connection = self.connection().await?;
        connection.command(connection.server.dialect.begin).await?;
        Ok(Tx(Some(connection)))
    }
}

struct Connection {
    /// Present until the drop.
    object: Option<Object<Connector>>,
    server: Arc<Server>,
    /// False while a call is unanswered, and after one that the connection itself failed.
    is_sound: bool,
}

impl Connection {
    async fn call<T>(&mut self, call: impl AsyncFnOnce(&mut AnyConnection) -> sqlx::Result<T>) -> Result<T> {
        let connection = self.object.as_mut().ok_or(Error::Silent)?;
        self.is_sound = false;
        let answer = self.server.answer(CALL_DEADLINE, call(connection)).await;
        self.is_sound = answer.is_ok();
        answer
    }

    async fn command(&mut self, text: &'static str) -> Result<()> {
        self.call(async |connection| connection.execute(text).await.map(drop)).await
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        if !self.is_sound {
            drop(self.object.take().map(Object::take));
        }
    }
}

/// Rolled back unless it is committed.
pub(super) struct Tx(Option<Connection>);

impl Tx {
    pub async fn commit(mut self) -> Result<()> {
        self.0.take().ok_or(Error::Silent)?.command("COMMIT").await
    }
}

impl Drop for Tx {
    fn drop(&mut self) {
        let Some(mut connection) = self.0.take().filter(|connection| connection.is_sound) else { return };
        // Should the task never run, closing the connection rolls back too.
        connection.is_sound = false;
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn(async move { connection.command("ROLLBACK").await });
        }
    }
}

/// Where a statement runs.
pub(super) enum Place<'a> {
    Pool(&'a Pool),
    Tx(&'a mut Tx),
}

impl<'a> From<&'a Pool> for Place<'a> {
    fn from(pool: &'a Pool) -> Self {
        Self::Pool(pool)
    }
}

impl<'a> From<&'a mut Tx> for Place<'a> {
    fn from(tx: &'a mut Tx) -> Self {
        Self::Tx(tx)
    }
}

impl Place<'_> {
    async fn call<T>(self, call: impl AsyncFnOnce(&mut AnyConnection) -> sqlx::Result<T>) -> Result<T> {
        match self {
            Self::Pool(pool) => pool.connection().await?.call(call).await,
            Self::Tx(tx) => tx.0.as_mut().ok_or(Error::Silent)?.call(call).await,
        }
    }
}

pub(super) struct Statement(sqlx::query::Query<'static, Any, AnyArguments>);

impl Statement {
    pub fn new(text: String) -> Self {
        Self(sqlx::query(AssertSqlSafe(text)))
    }

    pub fn bind<T: Encode<'static, Any> + Type<Any>>(self, value: T) -> Self {
        Self(self.0.bind(value))
    }

    /// Whether the connection keeps the statement's plan for the next time.
    pub fn persistent(self, is_kept: bool) -> Self {
        Self(self.0.persistent(is_kept))
    }

    /// Returns how many rows it changed.
    pub async fn execute(self, on: impl Into<Place<'_>>) -> Result<u64> {
        Ok(on.into().call(async |connection| self.0.execute(connection).await).await?.rows_affected())
    }

    pub async fn all<T: for<'r> FromRow<'r, AnyRow>>(self, on: impl Into<Place<'_>>) -> Result<Vec<T>> {
        let rows = on.into().call(async |connection| self.0.fetch_all(connection).await).await?;
        Ok(rows.iter().map(T::from_row).collect::<sqlx::Result<_>>()?)
    }

    pub async fn optional<T: for<'r> FromRow<'r, AnyRow>>(self, on: impl Into<Place<'_>>) -> Result<Option<T>> {
        Ok(self.all(on).await?.into_iter().next())
    }

    pub async fn one<T: for<'r> FromRow<'r, AnyRow>>(self, on: impl Into<Place<'_>>) -> Result<T> {
        self.optional(on).await?.ok_or(Error::Database(sqlx::Error::RowNotFound))
    }

    /// The only column of every row.
    pub async fn column<T>(self, on: impl Into<Place<'_>>) -> Result<Vec<T>>
    where
        (T,): for<'r> FromRow<'r, AnyRow>,
    {
        Ok(self.all(on).await?.into_iter().map(|(value,)| value).collect())
    }

    /// The only column of the first row.
    pub async fn value<T>(self, on: impl Into<Place<'_>>) -> Result<Option<T>>
    where
        (T,): for<'r> FromRow<'r, AnyRow>,
    {
        Ok(self.column(on).await?.into_iter().next())
    }
}
