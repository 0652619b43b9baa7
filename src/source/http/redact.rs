//! Removes credentials, and an upstream's URLs and file paths, from the text that is passed on.

use std::{
    borrow::Cow,
    sync::{Arc, LazyLock},
};

use regex::Regex;

use crate::{
    config::credential::{Credential, RedactionPattern},
    protocol::truncate_text,
};

const MASK: &str = "[masked]";
/// A shorter secret is more likely to be an ordinary word or number. It is masked only in errors, as a whole word.
const MIN_DISTINCTIVE_BYTES: usize = 8;

/// A file path has a system directory at its root or a source file at its end, which tells it from a JSON pointer.
static INTERNAL_LOCATIONS: LazyLock<Regex> = LazyLock::new(|| {
    let url = r#"[a-zA-Z]+://[^ "'<>]+"#;
    let segments = r"(?:[/\\]+[A-Za-z0-9_.@-]+)+";
    let root = r"(?:[A-Z]:|/(?:Users|app|etc|home|mnt|opt|root|run|srv|tmp|usr|var|www))";
    let extension = r"\.(?:php|inc|py|rb|js|ts|java|go|rs|cs|conf|ini|log|sock)(?-u:\b)";
    Regex::new(&format!(r#"{url}|(^|[ "'(=:>])(?:{root}{segments}|{segments}{extension})"#))
        .expect("the pattern is valid")
});

/// The caller's own credential and the source's, and the source's access tokens.
pub struct Redactor<'a>(pub [Option<&'a Credential>; 2], pub Option<Arc<Credential>>);

impl Redactor<'_> {
    pub fn redact_data<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.mask_secrets(text, MIN_DISTINCTIVE_BYTES)
    }

    pub fn redact_for_log(&self, text: &str) -> String {
        truncate_text(&self.mask_secrets(text, 1), 500).into_owned()
    }

    /// For an upstream's error message.
    pub fn redact_for_model(&self, text: &str) -> String {
        let masked = self.mask_secrets(text, 1);
        let words: Vec<_> = masked.split_whitespace().take(500).collect();
        truncate_text(&INTERNAL_LOCATIONS.replace_all(&words.join(" "), "$1[hidden]"), 2000).into_owned()
    }

    fn mask_secrets<'a>(&self, text: &'a str, min_secret_bytes: usize) -> Cow<'a, str> {
        let mut text = Cow::Borrowed(text);
        let credentials = self.0.into_iter().flatten().chain(self.1.as_deref());
        for RedactionPattern(finder) in credentials.flat_map(|credential| &*credential.redaction_patterns) {
            let length = finder.needle().len();
            if length < min_secret_bytes || finder.find(text.as_bytes()).is_none() {
                continue;
            }
            let (mut masked, mut copied_end) = (String::new(), 0);
            for start in finder.find_iter(text.as_bytes()) {
                let is_inside_word = text[..start].ends_with(char::is_alphanumeric)
                    || text[start + length..].starts_with(char::is_alphanumeric);
                if length >= MIN_DISTINCTIVE_BYTES || !is_inside_word {
                    masked.extend([&text[copied_end..start], MASK]);
                    copied_end = start + length;
                }
            }
            text = (masked + &text[copied_end..]).into();
        }
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secret_cookies_are_masked_and_preferences_are_not() {
        let cookie = Credential::new_custom_header("Cookie", "lang=en; tier=standard; sid=abc; x=a1b2c3d4").unwrap();
        let redactor = Redactor([None, Some(&cookie)], None);
        assert_eq!(redactor.redact_data("standard a1b2c3d4 abc"), "standard [masked] abc");
        assert_eq!(redactor.redact_for_model("No entity en abc, abcd"), "No entity en [masked], abcd");
    }

    #[test]
    fn file_paths_and_urls_are_hidden_and_json_pointers_are_not() {
        let redact = |text| Redactor([None, None], None).redact_for_model(text);
        for text in ["/var/www/x", "/data/site/a.php", r"C:\\inetpub\\a", "https://internal.example/x"] {
            assert_eq!(redact(text), "[hidden]");
        }
        for text in [r#"{"pointer":"/data/attributes/title"}"#, "/application/name", "#/items/0/a.json"] {
            assert_eq!(redact(text), text);
        }
    }
}
