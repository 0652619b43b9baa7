//! Selects fields of a JSON document, and cuts it to a size. All of it works on compact, valid JSON text, so numbers
//! keep their spelling and no tree is built.

mod cut;
mod fields;
mod shape;

pub use self::{
    cut::{Cut, Unit, cut_json, cut_text},
    fields::select_fields,
    shape::describe_shape,
};
