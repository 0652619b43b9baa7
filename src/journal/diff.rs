//! Word-level diffs, with long unchanged parts folded.

use std::time::{Duration, Instant};

use serde::Serialize;
use similar::{ChangeTag, TextDiff};

/// Unchanged text that stays visible on each side of a change.
const CONTEXT_BYTES: usize = 120;
/// For all fields of one change. After it, the remaining diffs are coarser, but still correct.
const DIFF_TIMEOUT: Duration = Duration::from_millis(300);

#[derive(Debug, PartialEq, Serialize)]
#[serde(tag = "kind", content = "text", rename_all = "lowercase")]
pub enum DiffSegment {
    Unchanged(String),
    /// Unchanged, and far from any change.
    Folded(String),
    Deleted(String),
    Inserted(String),
}

/// Makes control characters visible, including those that would reorder or hide text.
pub fn escape_invisible(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        let is_invisible = matches!(character, '\u{200b}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
            || matches!(character, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{e0000}'..='\u{e007f}');
        if is_invisible || (character.is_control() && !matches!(character, '\n' | '\t')) {
            escaped.extend(character.escape_default());
        } else {
            escaped.push(character);
        }
    }
    escaped
}

pub fn create_diff_deadline() -> Instant {
    Instant::now() + DIFF_TIMEOUT
}

pub fn compute_diff(old: &str, new: &str, deadline: Instant) -> Vec<DiffSegment> {
    let (old, new) = (escape_invisible(old), escape_invisible(new));
    // Each hunk is unchanged text, then the deletion and the insertion that follow it.
    let mut hunks: Vec<[String; 3]> = vec![Default::default()];
    for change in TextDiff::configure().deadline(deadline).diff_words(old.as_str(), new.as_str()).iter_all_changes() {
        let [unchanged, deleted, inserted] = hunks.last_mut().expect("there is a first hunk");
        match change.tag() {
            ChangeTag::Delete => *deleted += change.value(),
            ChangeTag::Insert => *inserted += change.value(),
            ChangeTag::Equal if deleted.is_empty() && inserted.is_empty() => *unchanged += change.value(),
            ChangeTag::Equal => hunks.push([change.value().into(), String::new(), String::new()]),
        }
    }
    // A rewritten sentence would otherwise alternate word by word, around the spaces that it kept.
    hunks.dedup_by(|[unchanged, deleted, inserted], [_, previous_deleted, previous_inserted]| {
        let is_continuation = unchanged == " " && !(deleted.is_empty() && inserted.is_empty());
        if is_continuation {
            previous_deleted.extend([" ", deleted]);
            previous_inserted.extend([" ", inserted]);
        }
        is_continuation
    });
    let mut segments = Vec::new();
    for (index, [unchanged, deleted, inserted]) in hunks.into_iter().enumerate() {
        let head_end = if index == 0 { 0 } else { unchanged.floor_char_boundary(CONTEXT_BYTES) };
        let tail_bytes = if deleted.is_empty() && inserted.is_empty() { 0 } else { CONTEXT_BYTES };
        let tail_start = unchanged.floor_char_boundary(unchanged.len().saturating_sub(tail_bytes));
        if tail_start > head_end + CONTEXT_BYTES {
            // Both ends move to a space, if there is one.
            let head_end = unchanged[..head_end].rfind(' ').unwrap_or(head_end);
            let tail_start = tail_start + unchanged[tail_start..].find(' ').map_or(0, |index| index + 1);
            segments.push(DiffSegment::Unchanged(unchanged[..head_end].into()));
            segments.push(DiffSegment::Folded(unchanged[head_end..tail_start].into()));
            segments.push(DiffSegment::Unchanged(unchanged[tail_start..].into()));
        } else {
            segments.push(DiffSegment::Unchanged(unchanged));
        }
        segments.extend([DiffSegment::Deleted(deleted), DiffSegment::Inserted(inserted)]);
    }
    segments.retain(|segment| !segment.get_text().is_empty());
    segments
}

pub(super) fn format_diff(old: &str, new: &str, deadline: Instant) -> String {
    let format_segment = |segment| match segment {
        DiffSegment::Unchanged(text) => text,
        DiffSegment::Folded(_) => "…".into(),
        DiffSegment::Deleted(text) => format!("[-{text}-]"),
        DiffSegment::Inserted(text) => format!("{{+{text}+}}"),
    };
    compute_diff(old, new, deadline).into_iter().map(format_segment).collect()
}

impl DiffSegment {
    fn get_text(&self) -> &str {
        let (Self::Unchanged(text) | Self::Folded(text) | Self::Deleted(text) | Self::Inserted(text)) = self;
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn format_diff(old: &str, new: &str) -> String {
        super::format_diff(old, new, Instant::now() + Duration::from_secs(60))
    }

    #[test]
    fn adjacent_changed_words_form_one_replacement() {
        assert_eq!(
            format_diff("We open at nine sharp.", "We open at ten daily."),
            "We open at [-nine sharp.-]{+ten daily.+}"
        );
    }

    #[test]
    fn distant_unchanged_text_is_folded() {
        let padding = "한글 word ".repeat(5000);
        let diff = format_diff(&format!("{padding}teh {padding}"), &format!("{padding}the {padding}"));
        assert!(diff.len() < 300 && diff.starts_with('…') && diff.ends_with('…') && diff.contains("[-teh-]{+the+}"));
    }

    #[test]
    fn invisible_characters_are_shown() {
        assert_eq!(format_diff("", "a\u{202e}b\u{1b}"), r"{+a\u{202e}b\u{1b}+}");
    }

    #[test]
    fn the_segments_reproduce_both_texts() {
        let mut random = fastrand::Rng::with_seed(13);
        let long_word = "긴".repeat(150);
        let words = ["a", "b", " ", " ", "\n", "한", long_word.as_str()];
        for _ in 0..500 {
            let [old, new]: [String; 2] =
                [(); 2].map(|()| (0..random.usize(..20)).map(|_| words[random.usize(..words.len())]).collect());
            let segments = compute_diff(&old, &new, create_diff_deadline());
            let join_except = |is_excluded: fn(&DiffSegment) -> bool| {
                segments.iter().filter(|segment| !is_excluded(segment)).map(DiffSegment::get_text).collect::<String>()
            };
            assert_eq!(join_except(|segment| matches!(segment, DiffSegment::Inserted(_))), old);
            assert_eq!(join_except(|segment| matches!(segment, DiffSegment::Deleted(_))), new);
        }
    }
}
