//! Replaces each `:name` in declared SQL with the server's own placeholder. This decides nothing about permissions.

#[derive(Clone, Copy, PartialEq)]
pub enum SqlSyntax {
    Postgres,
    Mysql,
}

/// Returns the server's SQL, and each placeholder as written. A positional one is included, so that it is reported.
pub fn rewrite_placeholders(sql: &str, syntax: SqlSyntax) -> (String, Vec<String>) {
    let (mut output, mut placeholders, mut rest) = (String::new(), Vec::new(), sql);
    while !rest.is_empty() {
        let token;
        (token, rest) = rest.split_at(measure_token(rest, syntax));
        let is_placeholder = match (token.as_bytes(), syntax) {
            // After an operand, the colon belongs to an array slice such as `a[1:n]`.
            ([b':', b'a'..=b'z' | b'A'..=b'Z' | b'_', ..], _) => {
                !(syntax == SqlSyntax::Postgres && is_in_slice(&output))
            }
            ([b'$', b'0'..=b'9', ..], SqlSyntax::Postgres) | (b"?", SqlSyntax::Mysql) => true,
            _ => false,
        };
        if !is_placeholder {
            output += token;
            continue;
        }
        placeholders.push(token.into());
        output += &match syntax {
            SqlSyntax::Mysql => "?".into(),
            // PostgreSQL cannot infer a type for `:name IS NULL`, the usual test for an optional param.
            SqlSyntax::Postgres if is_null_test(rest) => format!(" ${}::text", placeholders.len()),
            SqlSyntax::Postgres => format!(" ${}", placeholders.len()),
        };
    }
    (output, placeholders)
}

fn is_in_slice(preceding_sql: &str) -> bool {
    preceding_sql.ends_with(|character| is_word_character(character) || character == ')' || character == ']')
}

fn is_null_test(following_sql: &str) -> bool {
    let mut words = following_sql.split_whitespace().map(str::to_lowercase).filter(|word| word != "not");
    words.next().is_some_and(|word| word == "is") && words.next().is_some_and(|word| word.starts_with("null"))
}

fn is_word_character(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

fn measure_word(text: &str) -> usize {
    text.find(|character| !is_word_character(character)).unwrap_or(text.len())
}

/// Returns the length of the literal, comment, word or symbol that starts `text`.
fn measure_token(text: &str, syntax: SqlSyntax) -> usize {
    let is_mysql = syntax == SqlSyntax::Mysql;
    let measure_until =
        |start: usize, end: &str| text[start..].find(end).map_or(text.len(), |at| start + at + end.len());
    match text.as_bytes() {
        [b'\'' | b'"', ..] => measure_quoted(text, is_mysql),
        [b'`', ..] if is_mysql => measure_quoted(text, false),
        [b'e' | b'E', b'\'', ..] if !is_mysql => 1 + measure_quoted(&text[1..], true),
        [b'#', ..] if is_mysql => measure_until(1, "\n"),
        [b'-', b'-', next, ..] if !is_mysql || next.is_ascii_whitespace() => measure_until(2, "\n"),
        [b'/', b'*', ..] if is_mysql => measure_until(2, "*/"),
        [b'/', b'*', ..] => measure_nested_comment(text),
        [b':', b':', ..] => 2,
        [prefix @ (b':' | b'$'), ..] => {
            let length = 1 + measure_word(&text[1..]);
            let is_dollar_quote = *prefix == b'$' && !is_mysql && text[length..].starts_with('$');
            if is_dollar_quote { measure_until(length + 1, &text[..=length]) } else { length }
        }
        _ => match text.find(|character| !is_word_character(character) && character != '$') {
            Some(0) => text.ceil_char_boundary(1),
            end => end.unwrap_or(text.len()),
        },
    }
}

fn measure_quoted(text: &str, has_backslash_escapes: bool) -> usize {
    let (bytes, mut index) = (text.as_bytes(), 1);
    while let Some(&byte) = bytes.get(index) {
        let is_quote = byte == bytes[0];
        if is_quote && bytes.get(index + 1) != Some(&byte) {
            return index + 1;
        }
        index += if is_quote || (byte == b'\\' && has_backslash_escapes) { 2 } else { 1 };
    }
    text.len()
}

fn measure_nested_comment(text: &str) -> usize {
    let (mut depth, mut index) = (1, 2);
    while depth > 0 && index < text.len() {
        (depth, index) = match text.as_bytes()[index..] {
            [b'/', b'*', ..] => (depth + 1, index + 2),
            [b'*', b'/', ..] => (depth - 1, index + 2),
            _ => (depth, index + 1),
        };
    }
    index
}

#[cfg(test)]
mod tests {
    use super::{SqlSyntax::*, *};

    #[test]
    fn literals_comments_casts_and_slices_are_not_placeholders() {
        for (syntax, text) in [
            (Postgres, r#"':a\' "b:c""d" E'\':e'':f' $$ :g $$ $t$ $$ :h $t$ x$1 /* /* */ :i */ j::k l[1:m] ? --:n"#),
            (Mysql, r#"'\':a' "\":b" `:c``:d` @e:=1 /* :f */ $1 -- :g"#),
            (Mysql, "# it's :a"),
        ] {
            let (sql, placeholders) = rewrite_placeholders(&format!("{text}\n=:first_1+:first_1"), syntax);
            assert_eq!(sql, format!("{text}\n={}", if syntax == Mysql { "?+?" } else { " $1+ $2" }));
            assert_eq!(placeholders, [":first_1"; 2]);
        }
    }

    #[test]
    fn sql_without_placeholders_is_unchanged() {
        let (mut random, parts) =
            (fastrand::Rng::with_seed(1), ["'", "\"", "`", "\\", "$", "/", "*", "-", "é", "€", "E"]);
        for syntax in [Postgres, Mysql].repeat(2000) {
            let sql: String = (0..8).map(|_| parts[random.usize(..parts.len())]).collect();
            assert_eq!(rewrite_placeholders(&sql, syntax), (sql, Vec::new()));
        }
    }
}
