//! The `mysql` source, for MySQL and MariaDB.

mod connection;
mod dialect;
mod error;
mod grants;
mod values;

pub use self::connection::MysqlConnection;
