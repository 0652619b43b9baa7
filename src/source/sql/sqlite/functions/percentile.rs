//! The aggregate and window functions of <https://sqlite.org/percentile.html>.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rusqlite::{
    Connection, Error, Result, ffi,
    functions::{Aggregate, Context, WindowAggregate},
    types::ValueRef,
};

use super::{
    common::{PURE_FUNCTION, build_error},
    math::convert_to_real,
};

/// The values that all queries hold. SQLite's heap limit does not cover them.
static TOTAL_VALUE_COUNT: AtomicUsize = AtomicUsize::new(0);

struct Percentile {
    name: &'static str,
    /// The second argument that selects the maximum. `None` for `median`, which has no second argument.
    scale: Option<f64>,
    is_discrete: bool,
    max_value_count: usize,
}

#[derive(Default)]
struct Sample {
    values: Vec<f64>,
    fraction: Option<f64>,
    /// A window reads the result after every row, so from then on the order is maintained.
    is_sorted: bool,
}

pub fn register_percentiles(connection: &Connection, max_bytes: usize) -> Result<()> {
    for (name, scale, is_discrete) in [
        ("median", None, false),
        ("percentile", Some(100.0), false),
        ("percentile_cont", Some(1.0), false),
        ("percentile_disc", Some(1.0), true),
    ] {
        let function = Percentile { name, scale, is_discrete, max_value_count: max_bytes / size_of::<f64>() };
        connection.create_window_function(name, if scale.is_some() { 2 } else { 1 }, PURE_FUNCTION, function)?;
    }
    Ok(())
}

impl Sample {
    fn sort(&mut self) {
        if !std::mem::replace(&mut self.is_sorted, true) {
            self.values.sort_unstable_by(f64::total_cmp);
        }
    }

    fn search(&self, value: f64) -> Result<usize, usize> {
        self.values.binary_search_by(|other| other.total_cmp(&value))
    }
}

impl Drop for Sample {
    fn drop(&mut self) {
        TOTAL_VALUE_COUNT.fetch_sub(self.values.len(), Relaxed);
    }
}

impl Percentile {
    fn read_value(&self, call: &Context) -> Result<Option<f64>> {
        match call.get_raw(0) {
            ValueRef::Null => Ok(None),
            ValueRef::Integer(number) => Ok(Some(number as f64)),
            ValueRef::Real(number) if number.is_finite() => Ok(Some(number)),
            _ => Err(build_error(format!("{}() takes only finite numbers; use CAST(x AS REAL) for text", self.name))),
        }
    }

    fn read_fraction(&self, call: &Context, previous: Option<f64>) -> Result<f64> {
        let Some(scale) = self.scale else { return Ok(0.5) };
        let fraction = convert_to_real(call.get_raw(1)).map(|number| number / scale);
        fraction
            .filter(|fraction| (0.0..=1.0).contains(fraction) && previous.is_none_or(|previous| previous == *fraction))
            .ok_or_else(|| {
                build_error(format!("the second argument of {}() must be a constant from 0 to {scale}", self.name))
            })
    }
}

impl Aggregate<Sample, Option<f64>> for Percentile {
    fn init(&self, _: &mut Context<'_>) -> Result<Sample> {
        Ok(Sample::default())
    }

    fn step(&self, call: &mut Context<'_>, sample: &mut Sample) -> Result<()> {
        sample.fraction = Some(self.read_fraction(call, sample.fraction)?);
        let Some(value) = self.read_value(call)? else { return Ok(()) };
        let index =
            if sample.is_sorted { sample.search(value).unwrap_or_else(|index| index) } else { sample.values.len() };
        sample.values.insert(index, value);
        if TOTAL_VALUE_COUNT.fetch_add(1, Relaxed) >= self.max_value_count {
            return Err(Error::SqliteFailure(ffi::Error::new(ffi::SQLITE_NOMEM), None));
        }
        Ok(())
    }

    fn finalize(&self, _: &mut Context<'_>, mut sample: Option<Sample>) -> Result<Option<f64>> {
        self.value(sample.as_mut())
    }
}

impl WindowAggregate<Sample, Option<f64>> for Percentile {
    fn value(&self, sample: Option<&mut Sample>) -> Result<Option<f64>> {
        let Some(sample) = sample.filter(|sample| !sample.values.is_empty()) else { return Ok(None) };
        sample.sort();
        let rank = sample.fraction.unwrap_or_default() * (sample.values.len() - 1) as f64;
        let (lower, upper) = (sample.values[rank as usize], sample.values[rank.ceil() as usize]);
        Ok(Some(if self.is_discrete { lower } else { lower * (1.0 - rank.fract()) + upper * rank.fract() }))
    }

    fn inverse(&self, call: &mut Context<'_>, sample: &mut Sample) -> Result<()> {
        sample.sort();
        if let Some(Ok(index)) = self.read_value(call)?.map(|value| sample.search(value)) {
            sample.values.remove(index);
            TOTAL_VALUE_COUNT.fetch_sub(1, Relaxed);
        }
        Ok(())
    }
}
