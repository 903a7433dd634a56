//! Several servers on one database.

use keirin_model::Incarnation;
use keirin_store::Store;

use crate::postgres::Postgres;

#[test]
#[ignore = "needs PostgreSQL"]
fn one_leads_and_once_it_falls_silent_it_can_commit_nothing() {
    let server = Postgres::up();
    let [first, second] = [(); 2].map(|()| Store::postgres(&server.url).unwrap());
    assert_eq!([first.lead(), second.lead()], [Ok(true), Ok(false)]);
    assert!(second.add_incarnation(Incarnation(1)).is_err());
    while !second.lead().unwrap() {
        std::thread::sleep(std::time::Duration::from_millis(100));
    }
    assert!(first.add_incarnation(Incarnation(1)).is_err());
    assert_eq!((first.lead(), second.add_incarnation(Incarnation(1))), (Ok(false), Ok(true)));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn tls_checks_the_certificate_and_errors_leave_out_the_password() {
    let server = Postgres::up();
    let password = server.password();
    for url in [format!("{}?sslmode=require", server.url), server.url_with_tls().replace("127.0.0.1", "localhost")] {
        let error = Store::postgres(&url).err().unwrap().to_string();
        assert!(error.contains("certificate") && !error.contains(password), "{error}");
    }
    let _store = Store::postgres(&server.url_with_tls()).and_then(|store| store.lead().map(|_| store)).unwrap();
    let sql =
        "SELECT DISTINCT ssl FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE application_name = 'keirin'";
    assert_eq!(server.run("sql", &[sql]), "t");
}
