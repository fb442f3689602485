use super::*;

const FIRST: &str = "CREATE TABLE pet (name TEXT); INSERT INTO pet VALUES ('Rex')";
const SECOND: &str = "ALTER TABLE pet ADD COLUMN legs INTEGER DEFAULT 4";

fn schema(migrations: &'static [&'static str]) -> Schema {
    Schema {
        application_id: *b"TEST",
        migrations,
        creation_pragmas: "PRAGMA journal_mode = WAL",
        connection_pragmas: "",
        busy_timeout: Duration::ZERO,
        checked_up_to: u64::MAX,
    }
}

#[test]
fn a_file_of_format_1_is_migrated_to_format_2_which_the_older_version_refuses() {
    let file = tempfile::NamedTempFile::new().unwrap();
    assert!(!schema(&[FIRST]).inspect(file.path()).unwrap());
    assert!(schema(&[FIRST]).connect(file.path()).unwrap().1);
    assert!(schema(&[FIRST, SECOND]).inspect(file.path()).unwrap());

    let (connection, created) = schema(&[FIRST, SECOND]).connect(file.path()).unwrap();
    let pet: (String, i64) = connection.query_row("SELECT * FROM pet", [], |row| row.try_into()).unwrap();
    assert_eq!((pet, created), (("Rex".to_owned(), 4), false));
    assert!(matches!(schema(&[FIRST]).inspect(file.path()), Err(DatabaseError::Format(2))));
}

#[test]
fn a_failing_step_leaves_the_file_as_it_was() {
    let file = tempfile::NamedTempFile::new().unwrap();
    schema(&[FIRST]).connect(file.path()).unwrap();
    let before = std::fs::read(file.path()).unwrap();
    let failed = schema(&[FIRST, SECOND, "DROP TABLE missing"]).connect(file.path());
    assert!(matches!(failed, Err(DatabaseError::Sql(_))));
    assert!(std::fs::read(file.path()).unwrap() == before);
}
