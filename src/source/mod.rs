//! Where declared entries get their data. Each kind of source implements [`Source`], and is listed in `registry`.

mod file;
mod handler;
pub mod http;
mod interface;
mod media_type;
mod payload;
mod registry;
pub mod result_limit;
pub mod sql;
mod template;
mod transform_step;
pub mod wordpress;

pub use self::{
    file::FileOperation,
    handler::OperationHandler,
    interface::{CompiledOperation, Operation, Source},
    registry::open_source,
    template::TemplateOperation,
};
