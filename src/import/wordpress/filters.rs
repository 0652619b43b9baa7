//! The `select` filters of generated tools.

/// Adds the totals, which WordPress sends only in headers. A short page proves nothing, since WordPress filters after
/// paginating.
pub const PAGE_FILTER: &str = r#"if $headers["x-wp-total"] then {
  total: ($headers["x-wp-total"] | tonumber? // null),
  more: (($headers["x-wp-totalpages"] | tonumber? // null) as $page_count
    | if $page_count then ($arguments.page // 1) < $page_count
      elif $headers.link // "" | contains("rel=\"next\"") then true else null end),
  items: .
} else . end"#;

/// Reduces each password-protected post to its title, unless the call supplied the password. A post type without an
/// editor has no `content`; WordPress 6.5 added `class_list`.
pub const PROTECTED_POST_FILTER: &str = r#"def is_protected:
  .content.protected or .excerpt.protected or any(.class_list[]?; . == "post-password-required");
def redact: if (is_protected and (.content.rendered // "") == "")? // false
  then {id, title, link, protected: true} else . end;
if type == "array" then map(redact) else redact end"#;
