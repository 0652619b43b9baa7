//! `mcpman init sqlite`

use crate::support::*;

#[test]
fn the_result_works_from_another_folder_and_so_does_its_example() {
    let environment = TestEnvironment::new("");
    let schema = r#"CREATE TABLE pairs (a, b, PRIMARY KEY (a, b));
        CREATE TABLE "주문 ""x""" (id INTEGER PRIMARY KEY, total); INSERT INTO "주문 ""x""" VALUES (7, 120);"#;
    rusqlite::Connection::open(environment.path("${shop}.db")).unwrap().execute_batch(schema).unwrap();
    environment.write("elsewhere/.keep", "");
    environment.run_expect_success(&["init", "sqlite", "${shop}.db", "--output", "elsewhere/db.toml"]);
    assert_contains(environment.run_expect_success(&["call", "--config", "elsewhere/db.toml", "list_tables"]), "pairs");

    let generated = environment.read("elsewhere/db.toml");
    let (settings, example) = generated.split_at(generated.find("# [tools.").unwrap());
    environment.write("mcpman.toml", format!("{settings}{}", example.replace("# ", "")));
    assert_contains(environment.run_expect_success(&["call", "get_row", "key=7"]), r#"{"id":7,"total":120}"#);
    assert_contains(
        environment.run_expect_success(&["call", "query", "sql=SELECT count(*) n FROM pairs"]),
        r#"{"n":0}"#,
    );
}

#[test]
fn a_file_that_is_missing_or_no_database_is_named_and_nothing_is_made() {
    let environment = TestEnvironment::new("# Text that is long enough to be looked at.");
    assert_contains(
        environment.run_expect_failure(&["init", "sqlite", "shop.db", "--output", "out.toml"]),
        "shop.db: No such file",
    );
    assert_contains(
        environment.run_expect_failure(&["init", "sqlite", "mcpman.toml"]),
        "mcpman.toml: file is not a database",
    );
    assert_eq!(environment.list_files(""), ["mcpman.toml"]);
}
