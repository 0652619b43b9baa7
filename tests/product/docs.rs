//! The reference pages say what the loader does.

use std::{fs, path::Path};

use pulldown_cmark::{Event, Parser, Tag};

use crate::support::*;

const SETTINGS: &str = include_str!("../../docs/settings.md");

fn extract_example(page: &str) -> &str {
    page.split("```toml\n").nth(1).unwrap().split("```").next().unwrap()
}

#[test]
fn the_examples_work() {
    let upstream = MockUpstream::start(echo_target);
    let environment = TestEnvironment::new(&extract_example(SETTINGS).replace("https://example.com", &upstream.url));
    environment.write("mcpman.env", "SHOP_KEY=key");
    assert_contains(environment.run_expect_success(&["check"]), "1 tool, 1 resource, 1 prompt");
    assert_contains(environment.run_expect_success(&["call", "get_product", "id=1"]), "/api/products/1");

    let environment = TestEnvironment::new(extract_example(include_str!("../../docs/databases.md")));
    let orders = "CREATE TABLE orders AS SELECT 1 id, 2 customer, 3 total";
    rusqlite::Connection::open(environment.path("data.db")).unwrap().execute_batch(orders).unwrap();
    assert_contains(environment.run_expect_success(&["call", "orders_of", "customer=2"]), r#"[{"id":1,"total":3}]"#);
}

#[test]
fn every_setting_is_in_the_reference() {
    let tables = ["", "[server]", "[store]", "[access]", "[access.jwt]", "[limits]", "[tools.a]", "[prompts.a]"];
    for table in tables.into_iter().chain([
        "[sources.a]\nkind = 'http'",
        "[sources.a]\nkind = 'sqlite'",
        "[sources.a]\nkind = 'mysql'",
    ]) {
        let error = TestEnvironment::on_files(&format!("{table}\nunheard_of = 1")).run_expect_failure(&["check"]);
        let keys: Vec<_> = error.split_once("expected").unwrap().1.split('`').skip(1).step_by(2).collect();
        assert!(keys.len() > 1, "{error}");
        for key in keys {
            let spellings = ["`KEY`", ".KEY`", "`KEY.", "[KEY]", "[KEY."].map(|spelling| spelling.replace("KEY", key));
            assert!(spellings.iter().any(|spelling| SETTINGS.contains(spelling)), "{table} {key}");
        }
    }
}

/// As GitHub derives them from the headings.
fn list_anchors(page: &str) -> Vec<String> {
    let headings = page.lines().filter(|line| line.starts_with('#')).map(|line| line.trim_start_matches(['#', ' ']));
    let is_removed = |character: char| !character.is_alphanumeric() && !" -_".contains(character);
    headings.map(|heading| heading.to_lowercase().replace(is_removed, "").replace(' ', "-")).collect()
}

#[test]
fn every_relative_link_and_anchor_exists() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let files = fs::read_dir(root.join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages = files.filter(|path| path.extension().is_some_and(|extension| extension == "md"));
    for page in pages.chain(["README.md", "CHANGELOG.md"].map(|name| root.join(name))) {
        for event in Parser::new(&fs::read_to_string(&page).unwrap()) {
            let Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) = event else { continue };
            if dest_url.contains("://") {
                continue;
            }
            let (file, anchor) = dest_url.split_once('#').unwrap_or((&dest_url, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_anchor = || list_anchors(&fs::read_to_string(&target).unwrap()).iter().any(|name| name == anchor);
            assert!(target.exists() && (anchor.is_empty() || has_anchor()), "{}: {dest_url}", page.display());
        }
    }
}
