//! The parameters of a connection, from where libpq takes them: the URL, then a service file, then the environment.

use std::{collections::BTreeMap, env, fs, path::PathBuf};

use percent_encoding::percent_decode_str;

const VARIABLES: [(&str, &str); 26] = [
    ("host", "PGHOST"),
    ("hostaddr", "PGHOSTADDR"),
    ("port", "PGPORT"),
    ("dbname", "PGDATABASE"),
    ("user", "PGUSER"),
    ("password", "PGPASSWORD"),
    ("passfile", "PGPASSFILE"),
    ("require_auth", "PGREQUIREAUTH"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("options", "PGOPTIONS"),
    ("application_name", "PGAPPNAME"),
    ("sslmode", "PGSSLMODE"),
    ("requiressl", "PGREQUIRESSL"),
    ("sslnegotiation", "PGSSLNEGOTIATION"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslcrl", "PGSSLCRL"),
    ("sslcrldir", "PGSSLCRLDIR"),
    ("sslsni", "PGSSLSNI"),
    ("ssl_min_protocol_version", "PGSSLMINPROTOCOLVERSION"),
    ("ssl_max_protocol_version", "PGSSLMAXPROTOCOLVERSION"),
    ("requirepeer", "PGREQUIREPEER"),
    ("gssencmode", "PGGSSENCMODE"),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("target_session_attrs", "PGTARGETSESSIONATTRS"),
];

/// By libpq's names. An empty value is no value.
#[derive(Default)]
pub(super) struct Parameters(BTreeMap<String, String>);

/// A file in the home folder of the server's user.
pub(super) fn in_home(name: &str) -> Option<PathBuf> {
    Some(env::home_dir()?.join(name))
}

/// The error never quotes the text, which may be a password.
fn decode(text: &str) -> Result<String, String> {
    let decoded = percent_decode_str(text).decode_utf8();
    decoded.map(Into::into).map_err(|_| "a `%` in it gives a character that is not UTF-8".to_owned())
}

impl Parameters {
    pub(super) fn gather(url: &str) -> Result<Self, String> {
        let mut parameters = Self::of_url(url)?;
        if let Some(service) = parameters.take("service").or(env::var("PGSERVICE").ok().filter(|name| !name.is_empty()))
        {
            parameters.add_service(&service)?;
        }
        for (key, variable) in VARIABLES {
            parameters.add_default(key, &env::var(variable).unwrap_or_default());
        }
        Ok(parameters)
    }

    /// It is no URL to the `url` crate, since it may have several hosts, each with its port.
    fn of_url(url: &str) -> Result<Self, String> {
        let (_, rest) = url.split_once("://").ok_or("it is no URL")?;
        let is_into_query = |text: &str| text.split_once('/').is_some_and(|(_, path)| path.contains('?'));
        let (credentials, rest) = rest.split_once('@').filter(|(first, _)| !is_into_query(first)).unwrap_or(("", rest));
        let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (places, database) = rest.split_once('/').unwrap_or((rest, ""));
        let (mut hosts, mut ports) = (Vec::new(), Vec::new());
        for place in places.split(',') {
            let (host, port) = place.rsplit_once(':').filter(|_| !place.ends_with(']')).unwrap_or((place, ""));
            hosts.push(host.trim_start_matches('[').trim_end_matches(']'));
            ports.push(port);
        }
        let mut parameters = Self::default();
        // The query goes first, and of two with one key the later, since those are the ones that count.
        for pair in query.rsplit('&').filter(|pair| !pair.is_empty()) {
            let (key, value) = pair.split_once('=').ok_or("a parameter after its `?` has no `=`")?;
            parameters.add_default(&decode(key)?, &decode(value)?);
        }
        let ports = if ports.concat().is_empty() { String::new() } else { ports.join(",") };
        let parts = [
            ("user", user),
            ("password", password),
            ("host", &hosts.join(",")),
            ("port", &ports),
            ("dbname", database),
        ];
        for (key, value) in parts {
            parameters.add_default(key, &decode(value)?);
        }
        Ok(parameters)
    }

    /// From the first service file that has a section of this name.
    fn add_service(&mut self, name: &str) -> Result<(), String> {
        let own = env::var_os("PGSERVICEFILE").map(PathBuf::from).or_else(|| in_home(".pg_service.conf"));
        let system = env::var_os("PGSYSCONFDIR").map(|folder| PathBuf::from(folder).join("pg_service.conf"));
        for path in own.into_iter().chain(system).filter(|path| path.exists()) {
            let text = fs::read_to_string(&path).map_err(|error| format!("cannot read {}: {error}", path.display()))?;
            let mut lines = text.lines().map(str::trim).zip(1..);
            if !lines.any(|(line, _)| line == format!("[{name}]")) {
                continue;
            }
            for (line, number) in lines.take_while(|(line, _)| !line.starts_with('[')) {
                match line.split_once('=') {
                    _ if line.is_empty() || line.starts_with('#') => {}
                    Some((key, value)) => self.add_default(key.trim(), value.trim()),
                    None => return Err(format!("line {number} of {} is not like `key=value`", path.display())),
                }
            }
            return Ok(());
        }
        Err(format!("no service file has `[{name}]`; name the file in PGSERVICEFILE"))
    }

    pub(super) fn add_default(&mut self, key: &str, value: &str) {
        if !value.is_empty() {
            self.0.entry(key.to_owned()).or_insert_with(|| value.to_owned());
        }
    }

    pub(super) fn take(&mut self, key: &str) -> Option<String> {
        self.0.remove(key)
    }

    /// One that has a value for each host, joined by commas.
    pub(super) fn take_list(&mut self, key: &str) -> Vec<String> {
        self.take(key).iter().flat_map(|list| list.split(',')).map(str::to_owned).collect()
    }

    /// Those that were not taken, as `key='value'`.
    pub(super) fn rest(&self) -> String {
        let pair =
            |(key, value): (&String, &String)| format!("{key}='{}' ", value.replace('\\', "\\\\").replace('\'', "\\'"));
        self.0.iter().map(pair).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_is_read_as_libpq_reads_it() {
        for (url, expected) in [
            ("postgres://", ""),
            ("postgres://a:p%40+'/@h/d", r"dbname='d' host='h' password='p@+\'/' user='a' "),
            ("postgresql://[::1],b:6/d", "dbname='d' host='::1,b' port=',6' "),
            ("postgres://%2Frun%2Fpg/d?user=a@b", "dbname='d' host='/run/pg' user='a@b' "),
            ("postgres://h:1?port=2&host=x&port=3", "host='x' port='3' "),
        ] {
            assert_eq!(Parameters::of_url(url).unwrap().rest(), expected, "{url}");
        }
    }
}
