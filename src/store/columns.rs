//! How our types are kept in the few column types that both databases share.

use serde::{Serialize, de::DeserializeOwned};
use sqlx::{
    Any, Database, Decode, Encode, FromRow, Row, Type,
    any::{AnyRow, AnyTypeInfo, AnyValueRef},
    encode::IsNull,
    error::BoxDynError,
};

use crate::domain::{IncidentId, Job, Lane, Locale, ReportStatus, Severity, Time};

/// Stores a type as a plainer one.
macro_rules! stored_as {
    ($type:ty => $plain:ty, $write:expr, $read:expr) => {
        impl Type<Any> for $type {
            fn type_info() -> AnyTypeInfo {
                <$plain as Type<Any>>::type_info()
            }

            fn compatible(info: &AnyTypeInfo) -> bool {
                <$plain as Type<Any>>::compatible(info)
            }
        }

        impl Encode<'_, Any> for $type {
            fn encode_by_ref(&self, buffer: &mut <Any as Database>::ArgumentBuffer) -> Result<IsNull, BoxDynError> {
                let write: fn(&$type) -> $plain = $write;
                <$plain as Encode<Any>>::encode(write(self), buffer)
            }
        }

        impl Decode<'_, Any> for $type {
            fn decode(value: AnyValueRef<'_>) -> Result<Self, BoxDynError> {
                let read: fn($plain) -> Option<$type> = $read;
                read(<$plain as Decode<Any>>::decode(value)?).ok_or(concat!("not a ", stringify!($type)).into())
            }
        }
    };
}

stored_as!(Time => i64, |time| time.0, |millis| Some(Time(millis)));
stored_as!(IncidentId => i64, |id| id.0, |id| Some(IncidentId(id)));
stored_as!(Severity => i64, |level| *level as i64, |rank| Severity::ALL.into_iter().find(|it| *it as i64 == rank));
stored_as!(Lane => i64, |lane| *lane as i64, |number| Lane::ALL.into_iter().find(|it| *it as i64 == number));
stored_as!(Locale => String, Locale::to_string, |tag| tag.parse().ok());
// A superseded row shows what its incident is doing: waiting for the next generation.
stored_as!(ReportStatus => String, |status| status.name().into(), |name| {
    ReportStatus::named(&name).or((name == "superseded").then_some(ReportStatus::Pending))
});

/// A value that is kept as JSON text. A field that is added to such a type needs a default, or stored rows won't read.
#[derive(Default)]
pub(super) struct Json<T>(pub T);

impl<T> Type<Any> for Json<T> {
    fn type_info() -> AnyTypeInfo {
        <String as Type<Any>>::type_info()
    }
}

impl<T: DeserializeOwned> Decode<'_, Any> for Json<T> {
    fn decode(value: AnyValueRef<'_>) -> Result<Self, BoxDynError> {
        Ok(Self(serde_json::from_str(&<String as Decode<Any>>::decode(value)?)?))
    }
}

pub(super) fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("our types have string keys")
}

/// A nullable JSON column.
pub(super) fn json<T: DeserializeOwned>(row: &AnyRow, column: &str) -> sqlx::Result<Option<T>> {
    Ok(row.try_get::<Option<Json<T>>, _>(column)?.map(|json| json.0))
}

impl FromRow<'_, AnyRow> for Job {
    fn from_row(row: &AnyRow) -> sqlx::Result<Self> {
        Ok(Self { incident_id: row.try_get("incident_id")?, generation: row.try_get("generation")? })
    }
}
