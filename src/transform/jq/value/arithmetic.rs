//! jq's arithmetic operators.

use std::ops::{Add, Div, Mul, Neg, Rem, Sub};

use jaq_core::{Error, ops::Math};

use super::{
    number::Number,
    text::Text,
    tree::{Items, Value, ValueResult, build_type_error},
};
use crate::transform::guard::{count_step, require_memory};

impl Add for Value {
    type Output = ValueResult;

    fn add(self, other: Self) -> ValueResult {
        // jaq's `range` takes no other step that we can count.
        count_step();
        Ok(match (self, other) {
            (Self::Null, value) | (value, Self::Null) => value,
            (Self::Number(left), Self::Number(right)) => Self::Number(left.combine(&right, i64::checked_add, f64::add)),
            (Self::String(mut left), Self::String(right)) => {
                left.append(&right);
                Self::String(left)
            }
            (Self::Array(mut left), Self::Array(right)) => {
                left.modify(right.get_depth_bound() - 1, |items| items.extend(right.iter().cloned()));
                Self::Array(left)
            }
            (Self::Object(mut left), Self::Object(right)) => {
                left.modify(right.get_depth_bound() - 1, |members| {
                    right.iter().for_each(|(key, value)| members.insert(key.clone(), value.clone()));
                });
                Self::Object(left)
            }
            (left, right) => return Err(Error::math(left, Math::Add, right)),
        })
    }
}

impl Sub for Value {
    type Output = ValueResult;

    fn sub(self, other: Self) -> ValueResult {
        Ok(match (self, other) {
            (Self::Number(left), Self::Number(right)) => Self::Number(left.combine(&right, i64::checked_sub, f64::sub)),
            (Self::Array(left), Self::Array(right)) => {
                let mut excluded = Items::clone(&right);
                excluded.sort_unstable();
                left.iter().filter(|item| excluded.binary_search(item).is_err()).cloned().collect()
            }
            (left, right) => return Err(Error::math(left, Math::Sub, right)),
        })
    }
}

impl Mul for Value {
    type Output = ValueResult;

    fn mul(self, other: Self) -> ValueResult {
        count_step();
        Ok(match (self, other) {
            (Self::Number(left), Self::Number(right)) => Self::Number(left.combine(&right, i64::checked_mul, f64::mul)),
            (Self::String(text), Self::Number(count)) | (Self::Number(count), Self::String(text)) => {
                repeat_text(&text, count.to_f64())
            }
            (Self::Object(mut left), Self::Object(right)) => {
                for (key, value) in right.iter() {
                    let merged = match (left.get(key), value) {
                        (Some(existing @ Self::Object(_)), Self::Object(_)) => existing.clone().mul(value.clone())?,
                        _ => value.clone(),
                    };
                    left.modify(merged.get_depth_bound(), |members| members.insert(key.clone(), merged));
                }
                Self::Object(left)
            }
            (left, right) => return Err(Error::math(left, Math::Mul, right)),
        })
    }
}

fn repeat_text(text: &str, count: f64) -> Value {
    if count < 0.0 || count.is_nan() {
        return Value::Null;
    }
    require_memory(text.len().saturating_mul(count as usize));
    text.repeat(count as usize).into()
}

impl Div for Value {
    type Output = ValueResult;

    fn div(self, other: Self) -> ValueResult {
        match (&self, &other) {
            (Self::Number(left), Self::Number(right)) if right.to_f64() != 0.0 => {
                let divide_exactly = |left: i64, right| (left.checked_rem(right)? == 0).then(|| left / right);
                Ok(Self::Number(left.combine(right, divide_exactly, f64::div)))
            }
            (Self::String(text), Self::String(separator)) => Ok(split_text(text, separator)),
            _ => Err(Error::math(self, Math::Div, other)),
        }
    }
}

fn split_text(text: &Text, separator: &str) -> Value {
    // An empty separator also matches at both ends, and jq omits those two parts.
    let keeps_empty_parts = !text.is_empty() && !separator.is_empty();
    let parts = text.split(separator).filter(|part| keeps_empty_parts || !part.is_empty());
    parts.map(|part| Value::String(text.slice_to(part.as_bytes()))).collect()
}

impl Rem for Value {
    type Output = ValueResult;

    fn rem(self, other: Self) -> ValueResult {
        let truncate = |number: &Number| number.to_i64().unwrap_or_else(|| number.to_f64() as i64);
        match (&self, &other) {
            (Self::Number(left), Self::Number(right)) if left.to_f64().is_nan() || right.to_f64().is_nan() => {
                Ok(f64::NAN.into())
            }
            (Self::Number(left), Self::Number(right)) if truncate(right) != 0 => {
                Ok(Self::Number(Number::Integer(truncate(left).wrapping_rem(truncate(right)))))
            }
            _ => Err(Error::math(self, Math::Rem, other)),
        }
    }
}

impl Neg for Value {
    type Output = ValueResult;

    fn neg(self) -> ValueResult {
        match &self {
            Self::Number(number) => Ok(Self::Number(number.negate())),
            _ => Err(build_type_error(&self, "number")),
        }
    }
}
