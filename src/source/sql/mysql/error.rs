//! Classifies the driver's errors.

use mysql_async::{DriverError, Error, IoError};
use mysql_common::proto::codec::error::PacketCodecError;

use crate::source::sql::remote::error::DatabaseError;

/// ER_SERVER_SHUTDOWN, ER_CONNECTION_KILLED, ER_SESSION_WAS_KILLED and ER_CLIENT_INTERACTION_TIMEOUT.
const DISCONNECT_CODES: [u16; 4] = [1053, 1927, 3169, 4031];

impl From<Error> for DatabaseError {
    fn from(error: Error) -> Self {
        match error {
            Error::Server(error) if DISCONNECT_CODES.contains(&error.code) => Self::ConnectionLost(error.message),
            Error::Server(error) => Self::from_statement_message(&error.message),
            Error::Io(IoError::Io(error)) => match error.get_ref().and_then(|cause| cause.downcast_ref()) {
                Some(PacketCodecError::PacketTooLarge) => Self::MessageTooLarge,
                _ => error.into(),
            },
            Error::Driver(DriverError::NoClientSslFlagFromServer) => {
                Self::ConnectFailed("the server does not offer TLS".into())
            }
            Error::Driver(error) => Self::ConnectionLost(error.to_string()),
            other => Self::ConnectionLost(other.to_string()),
        }
    }
}
