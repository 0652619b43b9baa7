//! What PostgreSQL and MySQL sources share: the URL, the connection pool, the account check and the `Source` itself.

pub mod account;
pub mod address;
mod call;
pub mod driver;
pub mod error;
mod inspection;
pub mod placeholders;
mod pool;
mod source;

pub use self::{
    inspection::{Inspection, inspect_database},
    source::open_source,
};
