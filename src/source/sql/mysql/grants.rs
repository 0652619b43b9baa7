//! Finds what is more than reading in the output of `SHOW GRANTS`.

use crate::source::sql::remote::account::ExcessPrivilege;

/// An allowlist, since each version adds privileges. EXECUTE is not in it: a routine has its definer's privileges.
const READING_PRIVILEGES: [&str; 6] =
    ["USAGE", "SELECT", "SHOW VIEW", "SHOW DATABASES", "SHOW_ROUTINE", "SHOW CREATE ROUTINE"];

/// Never returns what follows the grantee, which in MariaDB includes the password's hash.
pub fn parse_excess_privileges(line: &str) -> Option<ExcessPrivilege> {
    let masked_line = mask_nested_text(line);
    // The other lines are MySQL's partial revokes and MariaDB's default role.
    let start = masked_line.starts_with("GRANT ").then_some("GRANT ".len())?;
    let Some(to_index) = masked_line.find(" TO ") else {
        let privilege = "a grant that cannot be parsed".into();
        return Some(ExcessPrivilege { privilege, object: String::new(), grantee: "the account".into() });
    };
    let grantee_start = to_index + " TO ".len();
    let grantee_end = masked_line[grantee_start..].find(' ').map_or(line.len(), |length| grantee_start + length);
    let grantee = &line[grantee_start..grantee_end];
    // Without ON, the line grants roles, whose own privileges have other lines.
    let (mut privileges, object) = match masked_line[..to_index].find(" ON ") {
        Some(on_index) => {
            let names =
                masked_line[start..on_index].split(',').map(|item| item.split('(').next().unwrap_or(item).trim());
            (
                names.filter(|name| !READING_PRIVILEGES.contains(name)).collect(),
                &line[on_index + " ON ".len()..to_index],
            )
        }
        None => (Vec::new(), &line[start..to_index]),
    };
    privileges.extend(
        ["GRANT OPTION", "ADMIN OPTION"].into_iter().filter(|option| masked_line[grantee_end..].contains(option)),
    );
    (!privileges.is_empty()).then(|| ExcessPrivilege {
        privilege: privileges.join(", "),
        object: object.into(),
        grantee: grantee.into(),
    })
}

/// Overwrites quoted names and column lists, which may contain keywords. Every byte keeps its index.
fn mask_nested_text(line: &str) -> String {
    let (mut open_quote, mut is_in_list) = (None, false);
    let mask_byte = |byte: u8| {
        let was_nested = open_quote.is_some() || is_in_list;
        match (open_quote, byte) {
            (Some(quote), _) if byte == quote => open_quote = None,
            (None, b'`' | b'\'' | b'"') => open_quote = Some(byte),
            (None, b'(' | b')') => is_in_list = byte == b'(',
            _ => {}
        }
        if was_nested || !byte.is_ascii() { '_' } else { char::from(byte) }
    };
    line.bytes().map(mask_byte).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_cannot_hide_or_imitate_a_privilege() {
        for (line, expected) in [
            ("GRANT USAGE ON *.* TO `a`@`%` IDENTIFIED BY PASSWORD '*00'", None),
            ("GRANT SELECT (`a, INSERT`, `é)`), SHOW VIEW ON `d`.`t` TO `GRANT OPTION`@`%`", None),
            ("GRANT `x ON y` TO `a`@`%`", None),
            ("REVOKE INSERT ON `d`.* FROM `a`@`%`", None),
            ("GRANT SELECT (`a`` ON b TO `), UPDATE (`c`) ON `d`.`t` TO `a`@`%`", Some("UPDATE")),
            ("GRANT SELECT ON `d`.* TO `a`@`%` WITH GRANT OPTION", Some("GRANT OPTION")),
            ("GRANT `reader` TO `a`@`%` WITH ADMIN OPTION", Some("ADMIN OPTION")),
            ("GRANT SHOW_ROUTINE,NEW_PRIVILEGE ON *.* TO `a`@`%`", Some("NEW_PRIVILEGE")),
            ("GRANT SELECT ON `d TO a", Some("a grant that cannot be parsed")),
        ] {
            assert_eq!(parse_excess_privileges(line).map(|excess| excess.privilege).as_deref(), expected, "{line}");
        }
    }
}
