//! The markers of list items.

use super::dom::Node;

const BULLET: &str = "- ";
#[rustfmt::skip]
const ROMAN_NUMERALS: [(i64, &str); 13] = [
    (1000, "m"), (900, "cm"), (500, "d"), (400, "cd"), (100, "c"), (90, "xc"), (50, "l"), (40, "xl"),
    (10, "x"), (9, "ix"), (5, "v"), (4, "iv"), (1, "i"),
];

#[derive(Default)]
pub struct ListState<'a> {
    /// The `type` of an ordered list. `None` for an unordered list.
    numbering_type: Option<&'a str>,
    next_number: i64,
    step: i64,
    /// Zero before the first item.
    pub last_indent_width: usize,
}

pub struct ItemMarker {
    pub text: String,
    /// The indentation of the item's other lines.
    pub indent_width: usize,
}

impl<'a> ListState<'a> {
    pub fn new(list: Node<'a>) -> Self {
        let is_reversed = list.get_attribute("reversed").is_some();
        let default_start = if is_reversed { list.iter_children_named(&["li"]).count() as i64 } else { 1 };
        Self {
            numbering_type: (list.get_name() == "ol").then(|| list.get_attribute("type").unwrap_or("1")),
            next_number: list.parse_integer_attribute("start").unwrap_or(default_start),
            step: if is_reversed { -1 } else { 1 },
            last_indent_width: 0,
        }
    }

    /// In Markdown, only a bullet or the number 1 starts a list directly after a line of text.
    pub fn can_interrupt_text(&self) -> bool {
        self.numbering_type.is_none() || self.next_number == 1
    }

    pub fn take_marker(&mut self, item: Node) -> ItemMarker {
        let number = item.parse_integer_attribute("value").unwrap_or(self.next_number);
        self.next_number = number.saturating_add(self.step);
        let marker = self
            .numbering_type
            .map_or(ItemMarker { text: BULLET.into(), indent_width: BULLET.len() }, |numbering_type| {
                format_marker(number, item.get_attribute("type").unwrap_or(numbering_type))
            });
        self.last_indent_width = marker.indent_width;
        marker
    }
}

fn format_marker(number: i64, numbering_type: &str) -> ItemMarker {
    let label = match (numbering_type, number) {
        ("a" | "A", 1..) => format_alphabetic(number),
        ("i" | "I", 1..4000) => format_roman(number),
        (_, 0..1_000_000_000) => {
            let text = format!("{number}. ");
            return ItemMarker { indent_width: text.len(), text };
        }
        _ => number.to_string(),
    };
    // Markdown has only decimal markers of up to nine digits, so any other label follows a bullet.
    let label = if matches!(numbering_type, "A" | "I") { label.to_uppercase() } else { label };
    ItemMarker { text: format!("{BULLET}{label}. "), indent_width: BULLET.len() }
}

fn format_alphabetic(number: i64) -> String {
    let prefix = if number > 26 { format_alphabetic((number - 1) / 26) } else { String::new() };
    format!("{prefix}{}", char::from(b'a' + ((number - 1) % 26) as u8))
}

fn format_roman(mut number: i64) -> String {
    let mut label = String::new();
    for (value, numeral) in ROMAN_NUMERALS {
        label += &numeral.repeat((number / value) as usize);
        number %= value;
    }
    label
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_marker_follows_the_numbering_type() {
        let markers = [(12, "1"), (-1, "1"), (26, "a"), (28, "A"), (1994, "i"), (0, "I")]
            .map(|(number, numbering_type)| format_marker(number, numbering_type).text);
        assert_eq!(markers, ["12. ", "- -1. ", "- z. ", "- AB. ", "- mcmxciv. ", "0. "]);
    }
}
