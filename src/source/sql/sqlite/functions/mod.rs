//! SQL functions. The bundled SQLite lacks some, and `cargo install` ignores the build flags that would add them.

mod common;
mod cost_limit;
mod math;
mod percentile;
mod regexp;

pub use self::{
    cost_limit::register_cost_limits, math::register_math, percentile::register_percentiles, regexp::register_regexp,
};
