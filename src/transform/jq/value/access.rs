//! Indexing, slicing, iteration and their updating forms: the traits through which jaq uses a value.

use std::{iter, mem, ops::Range};

use jaq_core::{Error, ValT, ValX, box_iter::BoxIter, path::Opt};

use super::{
    container::Container,
    members::Members,
    number::Number,
    text::Text,
    tree::{Items, Value, ValueResult, build_type_error},
};
use crate::transform::{
    buffer::BoundedVec,
    guard::{count_step, require_memory},
};

type Bounds<'a> = jaq_core::val::Range<&'a Value>;

/// A negative index counts from the end. The result may be past the end.
pub fn resolve_index(index: &Number, length: usize) -> Option<usize> {
    let index = index.to_f64().trunc();
    let index = if index < 0.0 { index + length as f64 } else { index };
    (index >= 0.0).then_some(index as usize)
}

fn resolve_bounds(bounds: &Bounds, length: usize) -> ValueResult<Range<usize>> {
    let resolve = |bound: Option<&Value>, default: usize| match bound {
        None | Some(Value::Null) => Ok(default as f64),
        Some(Value::Number(number)) => {
            let bound = number.to_f64();
            let bound = if bound < 0.0 { bound + length as f64 } else { bound };
            Ok(if bound.is_nan() { default as f64 } else { bound.clamp(0.0, length as f64) })
        }
        Some(other) => Err(build_type_error(other, "slice bound")),
    };
    let start = resolve(bounds.start, 0)? as usize;
    Ok(start..(resolve(bounds.end, length)?.ceil() as usize).max(start))
}

fn get_bounds(slice: &Members<Value>) -> Option<Bounds<'_>> {
    Some(Some(slice.get(&Text::new("start"))?)..Some(slice.get(&Text::new("end"))?))
}

/// Resolves the path component `{start, end}`.
pub fn resolve_slice(slice: &Value, length: usize) -> ValueResult<Range<usize>> {
    match slice {
        Value::Object(members) if let Some(bounds) = get_bounds(members) => resolve_bounds(&bounds, length),
        _ => Err(build_type_error(slice, "array index")),
    }
}

/// Every index at which `needle` starts.
pub fn find_subarray(items: &[Value], needle: &[Value]) -> Value {
    let windows = items.windows(needle.len().max(1)).enumerate();
    windows.filter(|(_, window)| *window == needle).map(|(index, _)| Value::from(index)).collect()
}

fn update_member<'a>(
    mut object: Container<Members<Value>>,
    key: &Text,
    update: impl FnOnce(Value) -> Option<ValX<'a, Value>>,
) -> ValX<'a, Value> {
    // Moved out, so that `update` can modify it without a copy.
    let old_value = object.modify(0, |members| members.get_mut(key).map(mem::take));
    match update(old_value.unwrap_or_default()).transpose()? {
        Some(value) => object.modify(value.get_depth_bound(), |members| members.insert(key.clone(), value)),
        None => object.modify(0, |members| members.retain(|candidate| candidate != key)),
    }
    Ok(Value::Object(object))
}

fn update_item<'a>(
    mut array: Container<Items>,
    index: usize,
    update: impl FnOnce(Value) -> Option<ValX<'a, Value>>,
) -> ValX<'a, Value> {
    let old_value = array.modify(0, |items| items.get_mut(index).map(mem::take));
    match update(old_value.unwrap_or_default()).transpose()? {
        Some(value) => array.modify(value.get_depth_bound(), |items| {
            items.extend(iter::repeat_n(Value::Null, index.saturating_add(1).saturating_sub(items.len())));
            items[index] = value;
        }),
        None => {
            let mut positions = 0..;
            array.modify(0, |items| items.retain(|_| positions.next() != Some(index)));
        }
    }
    Ok(Value::Array(array))
}

impl ValT for Value {
    fn from_num(text: &str) -> ValueResult {
        Number::parse(text).map(Self::Number).ok_or_else(|| Error::str(format_args!("{text} is not a number")))
    }

    /// jq rejects a key that is not a string. Converting it allows `{(.id): .}`.
    fn from_map<I: IntoIterator<Item = (Self, Self)>>(entries: I) -> ValueResult {
        Ok(Self::from_entries(entries.into_iter().map(|(key, value)| (key.into_text(), value))))
    }

    fn key_values(self) -> BoxIter<'static, ValueResult<(Self, Self)>> {
        count_step();
        match self {
            Self::Array(items) => Box::new((0..items.len()).map(move |index| Ok((index.into(), items[index].clone())))),
            Self::Object(members) => Box::new((0..members.len()).map(move |index| {
                let (key, value) = members[index].clone();
                Ok((Self::String(key), value))
            })),
            _ => Box::new(iter::once(Err(build_type_error(&self, "array or object")))),
        }
    }

    fn values(self) -> BoxIter<'static, ValueResult> {
        count_step();
        match self {
            Self::Array(items) => Box::new((0..items.len()).map(move |index| Ok(items[index].clone()))),
            Self::Object(members) => Box::new((0..members.len()).map(move |index| Ok(members[index].1.clone()))),
            _ => Box::new(iter::once(Err(build_type_error(&self, "array or object")))),
        }
    }

    fn index(self, index: &Self) -> ValueResult {
        count_step();
        match (&self, index) {
            (Self::Object(members), Self::String(key)) => Ok(members.get(key).cloned().unwrap_or_default()),
            (Self::Array(items), Self::Number(index)) => {
                Ok(resolve_index(index, items.len()).and_then(|index| items.get(index)).cloned().unwrap_or_default())
            }
            (Self::Null, Self::String(_) | Self::Number(_) | Self::Object(_)) => Ok(Self::Null),
            (Self::Array(items), Self::Array(needle)) => Ok(find_subarray(items, needle)),
            (_, Self::Object(slice)) if let Some(bounds) = get_bounds(slice) => self.range(bounds),
            _ => Err(Error::index(self, index.clone())),
        }
    }

    fn range(self, bounds: Bounds) -> ValueResult {
        match &self {
            Self::Null => Ok(Self::Null),
            Self::Array(items) => Ok(items[resolve_bounds(&bounds, items.len())?].iter().cloned().collect()),
            Self::String(text) => {
                let range = resolve_bounds(&bounds, text.chars().count())?;
                let to_offset = |index| text.char_indices().nth(index).map_or(text.len(), |(offset, _)| offset);
                Ok(Self::String(text.slice(to_offset(range.start)..to_offset(range.end))))
            }
            _ => Err(build_type_error(&self, "array or string")),
        }
    }

    fn map_values<'a, I: Iterator<Item = ValX<'a, Self>>>(self, opt: Opt, f: impl Fn(Self) -> I) -> ValX<'a, Self> {
        count_step();
        match &self {
            Self::Array(items) => items.iter().filter_map(|item| f(item.clone()).next()).collect(),
            Self::Object(members) => {
                let mut entries = BoundedVec::default();
                for (key, value) in members.iter() {
                    entries.extend(f(value.clone()).next().transpose()?.map(|value| (key.clone(), value)));
                }
                Ok(Self::from_entries(entries.iter().cloned()))
            }
            _ => opt.fail(self, |value| build_type_error(&value, "array or object").into()),
        }
    }

    fn map_index<'a, I: Iterator<Item = ValX<'a, Self>>>(
        self,
        index: &Self,
        opt: Opt,
        f: impl Fn(Self) -> I,
    ) -> ValX<'a, Self> {
        count_step();
        match (self, index) {
            (Self::Object(object), Self::String(key)) => update_member(object, key, |value| f(value).next()),
            (Self::Array(array), Self::Number(number)) if let Some(index) = resolve_index(number, array.len()) => {
                update_item(array, index, |value| f(value).next())
            }
            (Self::Null, Self::String(key)) => {
                f(Self::Null).next().map_or(Ok(Self::Null), |value| Ok(Self::from_entries([(key.clone(), value?)])))
            }
            (Self::Null, Self::Number(number)) if let Some(index) = resolve_index(number, 0) => {
                let insert = |value| update_item(Container::new(Items::default(), 0), index, |_| Some(value));
                f(Self::Null).next().map_or(Ok(Self::Null), insert)
            }
            (value, Self::Object(slice)) if let Some(bounds) = get_bounds(slice) => value.map_range(bounds, opt, f),
            (value, _) => opt.fail(value, |value| Error::index(value, index.clone()).into()),
        }
    }

    fn map_range<'a, I: Iterator<Item = ValX<'a, Self>>>(
        self,
        bounds: Bounds,
        opt: Opt,
        f: impl Fn(Self) -> I,
    ) -> ValX<'a, Self> {
        let items: &[Self] = match &self {
            Self::Array(items) => items,
            Self::Null => &[],
            _ => return opt.fail(self, |value| build_type_error(&value, "array").into()),
        };
        let range = resolve_bounds(&bounds, items.len())?;
        let replacement = f(self.clone().range(bounds)?).next().transpose()?;
        let replacement = replacement.as_ref().map_or(Ok(&[][..]), Self::require_items)?;
        Ok(items[..range.start].iter().chain(replacement).chain(&items[range.end..]).cloned().collect())
    }

    fn as_bool(&self) -> bool {
        !matches!(self, Self::Null | Self::Bool(false))
    }

    fn into_string(self) -> Self {
        Self::String(self.into_text())
    }
}

impl jaq_std::ValT for Value {
    fn into_seq<S: FromIterator<Self>>(self) -> Result<S, Self> {
        let Self::Array(items) = &self else { return Err(self) };
        require_memory(2 * size_of_val(&items[..]));
        Ok(items.iter().cloned().collect())
    }

    fn is_int(&self) -> bool {
        match self {
            Self::Number(Number::Literal(literal)) => !literal.contains(['.', 'e', 'E']),
            _ => matches!(self, Self::Number(Number::Integer(_))),
        }
    }

    fn as_isize(&self) -> Option<isize> {
        if let Self::Number(number) = self { number.to_i64()?.try_into().ok() } else { None }
    }

    fn as_f64(&self) -> Option<f64> {
        if let Self::Number(number) = self { Some(number.to_f64()) } else { None }
    }

    fn is_utf8_str(&self) -> bool {
        matches!(self, Self::String(_))
    }

    fn as_bytes(&self) -> Option<&[u8]> {
        if let Self::String(text) = self { Some(text.as_bytes()) } else { None }
    }

    fn as_sub_str(&self, part: &[u8]) -> Self {
        self.require_text().map_or(Self::Null, |text| Self::String(text.slice_to(part)))
    }

    fn from_utf8_bytes(bytes: impl AsRef<[u8]> + Send + 'static) -> Self {
        String::from_utf8_lossy(bytes.as_ref()).into_owned().into()
    }
}
