//! Numbers. A literal keeps its spelling until arithmetic is done on it.

use std::{borrow::Cow, cmp::Ordering};

use super::text::Slice;

#[derive(Clone)]
pub enum Number {
    Integer(i64),
    Float(f64),
    /// Valid JSON.
    Literal(Slice),
}

impl Number {
    /// Also accepts what JSON lacks, such as `+1` and `01.5`; those lose their spelling.
    pub fn parse(text: &str) -> Option<Self> {
        let is_numeric = text.bytes().all(|byte| byte.is_ascii_digit() || b"+-.eE".contains(&byte));
        let float = text.parse().ok().filter(|_| is_numeric)?;
        Some(match serde_json::from_str::<serde::de::IgnoredAny>(text) {
            Ok(_) => Self::Literal(Slice::new(text)),
            Err(_) => text.parse().map_or(Self::Float(float), Self::Integer),
        })
    }

    pub fn to_f64(&self) -> f64 {
        match self {
            Self::Integer(integer) => *integer as f64,
            Self::Float(float) => *float,
            Self::Literal(literal) => literal.parse().unwrap_or(f64::NAN),
        }
    }

    /// The exact value, if it is an integer in range.
    pub fn to_i64(&self) -> Option<i64> {
        let from_float = |float: f64| (float.fract() == 0.0 && float.abs() <= 2f64.powi(53)).then_some(float as i64);
        match self {
            Self::Integer(integer) => Some(*integer),
            Self::Float(float) => from_float(*float),
            Self::Literal(literal) => literal.parse().ok().or_else(|| from_float(self.to_f64())),
        }
    }

    /// Exact while the operands and the result fit 64 bits, so that identifiers survive. Otherwise as doubles.
    pub fn combine(&self, other: &Self, exact: fn(i64, i64) -> Option<i64>, rounded: fn(f64, f64) -> f64) -> Self {
        let integer = self.to_i64().and_then(|left| exact(left, other.to_i64()?));
        integer.map_or_else(|| Self::Float(rounded(self.to_f64(), other.to_f64())), Self::Integer)
    }

    pub fn negate(&self) -> Self {
        match self {
            Self::Literal(literal) if literal.starts_with('-') => Self::Literal(literal.slice(1..literal.len())),
            Self::Literal(literal) => Self::Literal(Slice::new(format!("-{}", &**literal))),
            _ => Self::Integer(0).combine(self, i64::checked_sub, |_, float| -float),
        }
    }

    /// A total order, with NaN first.
    pub fn compare(&self, other: &Self) -> Ordering {
        let (left, right) = (self.to_f64(), other.to_f64());
        // Distinct integers above 2^53 can round to the same double.
        let widen = |number: &Self, float: f64| match number {
            Self::Integer(integer) => i128::from(*integer),
            Self::Literal(literal) => literal.parse().unwrap_or(float as i128),
            Self::Float(_) => float as i128,
        };
        let order = left.partial_cmp(&right).unwrap_or_else(|| right.is_nan().cmp(&left.is_nan()));
        order.then_with(|| widen(self, left).cmp(&widen(other, right)))
    }

    pub fn to_json(&self) -> Cow<'_, str> {
        match self {
            Self::Literal(literal) => Cow::Borrowed(literal),
            Self::Integer(integer) => integer.to_string().into(),
            Self::Float(float) if float.is_nan() => "null".into(),
            Self::Float(float) => format_float(float.clamp(f64::MIN, f64::MAX)).into(),
        }
    }
}

/// The shortest digits that round-trip, with an exponent where jq uses one.
fn format_float(float: f64) -> String {
    let scientific = format!("{float:e}");
    let (mantissa, exponent) = scientific.split_once('e').expect("`{:e}` writes an exponent");
    let exponent: i32 = exponent.parse().expect("the exponent is an integer");
    let digit_count = mantissa.bytes().filter(u8::is_ascii_digit).count() as i32;
    if (-4..digit_count + 15).contains(&exponent) { float.to_string() } else { format!("{mantissa}e{exponent:+03}") }
}
