//! Where a database is, and connecting to whichever of its hosts is the primary.

use std::{
    fmt,
    net::IpAddr,
    path::PathBuf,
    sync::atomic::{AtomicUsize, Ordering},
    time::Duration,
};

use tokio_postgres::{
    Config,
    config::{SslMode, TargetSessionAttrs},
};

use super::{
    parameters::{Parameters, in_home},
    passwords,
    session::{SHORT_PATIENCE, Session},
    tls::Tls,
};
use crate::{Result, StoreError};

/// Where the packages of Debian and Red Hat put the socket.
const USUAL_SOCKET_FOLDER: &str = "/var/run/postgresql";
const USUAL_PORT: u16 = 5432;
/// To pass over one of these would leave out a check that the operator asked for.
const UNSUPPORTED: [&str; 4] = ["require_auth", "requirepeer", "sslcrldir", "sslpassword"];
/// These change nothing without Kerberos or compression, and the client's encoding is always UTF-8.
const OF_NO_EFFECT: [&str; 4] = ["client_encoding", "gsslib", "krbsrvname", "sslcompression"];
/// How often two connections ask which process serves them. A pooler shows itself in the first or second round.
const POOLER_PROBES: usize = 3;

pub(super) struct Address {
    /// All but the host, the mode of TLS, and a password from the file.
    config: Config,
    hosts: Vec<Host>,
    /// The position of the host that last took a connection. It is tried first, so a silent one costs only once.
    primary: AtomicUsize,
    tls: Tls,
    password_file: Option<PathBuf>,
    /// For each host.
    patience: Duration,
}

struct Host {
    /// Or the folder of its socket.
    name: String,
    /// Where to connect, if the name is not to be looked up.
    ip: Option<IpAddr>,
    port: u16,
}

impl Host {
    fn take_all(parameters: &mut Parameters) -> std::result::Result<Vec<Self>, String> {
        let [names, ips, ports] = ["host", "hostaddr", "port"].map(|key| parameters.take_list(key));
        let count = names.len().max(ips.len()).max(1);
        if ![0, count].contains(&names.len())
            || ![0, count].contains(&ips.len())
            || ![0, 1, count].contains(&ports.len())
        {
            return Err("it has different numbers of `host`, `hostaddr` and `port`".to_owned());
        }
        let host = |position: usize| {
            let [name, ip, port] = [names.get(position), ips.get(position), ports.get(position).or(ports.first())]
                .map(|value| value.filter(|value| !value.is_empty()));
            Ok(Self {
                name: name.or(ip).map_or(USUAL_SOCKET_FOLDER, String::as_str).to_owned(),
                ip: ip.map(|ip| ip.parse()).transpose().map_err(|_| "a `hostaddr` is no IP address")?,
                port: port.map_or(Ok(USUAL_PORT), |port| port.parse()).map_err(|_| "a `port` is no port's number")?,
            })
        };
        (0..count).map(host).collect()
    }

    fn is_socket(&self) -> bool {
        self.ip.is_none() && self.name.starts_with('/')
    }

    fn is_local(&self) -> bool {
        let is_named_so = self.is_socket() || ["localhost", "127.0.0.1", "::1"].contains(&self.name.as_str());
        self.ip.map_or(is_named_so, |ip| ip.is_loopback())
    }
}

/// What the driver is to know of the parameters that are left.
fn driver_config(mut parameters: Parameters) -> std::result::Result<Config, String> {
    if let Some(key) = UNSUPPORTED.into_iter().find(|key| parameters.take(key).is_some()) {
        return Err(format!("`{key}` is not supported; leave it out"));
    } else if parameters.take("gssencmode").as_deref() == Some("require") {
        return Err("`gssencmode=require` is not supported; use TLS".to_owned());
    } else if !matches!(
        parameters.take("target_session_attrs").as_deref(),
        None | Some("any" | "read-write" | "primary")
    ) {
        return Err("a store is written to, so `target_session_attrs` is one of any, read-write and primary".to_owned());
    }
    for key in OF_NO_EFFECT {
        parameters.take(key);
    }
    for (key, drivers_key) in
        [("keepalives_count", "keepalives_retries"), ("fallback_application_name", "application_name")]
    {
        let value = parameters.take(key).unwrap_or_default();
        parameters.add_default(drivers_key, &value);
    }
    parameters.add_default("application_name", "keirin");
    parameters.add_default("user", &uzers::get_effective_username().unwrap_or_default().to_string_lossy());
    let mut config: Config = parameters.rest().parse().map_err(|error| StoreError::from(error).0)?;
    config.target_session_attrs(TargetSessionAttrs::ReadWrite);
    Ok(config)
}

impl Address {
    pub(super) fn parse(url: &str) -> Result<Self> {
        Parameters::gather(url).and_then(Self::new).map_err(|cause| {
            StoreError(format!(
                "`store`, with the PG* variables, is not right ({cause}); write it like postgres://user:password@host/keirin"
            ))
        })
    }

    fn new(mut parameters: Parameters) -> std::result::Result<Self, String> {
        let hosts = Host::take_all(&mut parameters)?;
        let tls = Tls::take_from(&mut parameters, hosts.iter().all(Host::is_local))?;
        let password_file = parameters.take("passfile").map(PathBuf::from).or_else(|| in_home(".pgpass"));
        let mut config = driver_config(parameters)?;
        let patience = config.get_connect_timeout().copied().unwrap_or(SHORT_PATIENCE);
        // This one is for each address of a name, so that a silent address leaves time for the next.
        config.connect_timeout(patience / 2);
        Ok(Self { config, hosts, primary: AtomicUsize::new(0), tls, password_file, patience })
    }

    fn user(&self) -> &str {
        self.config.get_user().unwrap_or_default()
    }

    fn database(&self) -> &str {
        self.config.get_dbname().unwrap_or(self.user())
    }

    pub(super) fn connect(&self) -> Result<Session> {
        self.connect_to_any()?.configured()
    }

    /// For the leader's lock, which belongs to a session. Through a pooler that shares sessions, two could lead at once.
    pub(super) fn connect_unshared(&self) -> Result<Session> {
        let (session, other) = (self.connect_to_any()?, self.connect_to_any()?);
        let process = |session: &Session| session.ask("SELECT pg_backend_pid()");
        let own = process(&session)?;
        for _ in 0..POOLER_PROBES {
            if process(&other)? == own || process(&session)? != own {
                return Err(StoreError(
                    "a pooler in front of it shares sessions among connections, so two servers could lead at once; \
                     connect directly, or set the pooler's `pool_mode` to session"
                        .to_owned(),
                ));
            }
        }
        session.configured()
    }

    fn connect_to_any(&self) -> Result<Session> {
        let (first, mut failures) = (self.primary.load(Ordering::Relaxed), Vec::new());
        for position in (first..self.hosts.len()).chain(0..first) {
            let host = &self.hosts[position];
            match self.connect_to(host) {
                Ok(session) => {
                    self.primary.store(position, Ordering::Relaxed);
                    return Ok(session);
                }
                Err(error) if self.hosts.len() == 1 => return Err(error),
                Err(error) => failures.push(format!("{}:{}: {error}", host.name, host.port)),
            }
        }
        Err(StoreError(format!("none of its hosts takes writes\n{}", failures.join("\n"))))
    }

    fn connect_to(&self, host: &Host) -> Result<Session> {
        let (mut config, mut failures) = (self.config.clone(), Vec::new());
        config.host(&host.name).port(host.port);
        if let Some(ip) = host.ip {
            config.hostaddr(ip);
        }
        // The file is read each time, so that a new password takes no restart. A fault in it matters only if it is needed.
        let password = self.password_from_file(host);
        if let Ok(Some(password)) = &password {
            config.password(password);
        }
        for &mode in if host.is_socket() { &[SslMode::Disable] } else { self.tls.modes } {
            match Session::connect(config.ssl_mode(mode), self.tls.connector.clone(), self.patience) {
                Ok(session) => return Ok(session),
                Err(StoreError(cause)) => failures.push(cause),
            }
        }
        failures.dedup();
        failures.extend(password.err());
        Err(StoreError(failures.join("; ")))
    }

    fn password_from_file(&self, host: &Host) -> std::result::Result<Option<String>, String> {
        let (Some(path), None) = (&self.password_file, self.config.get_password()) else { return Ok(None) };
        let name = if host.name == USUAL_SOCKET_FOLDER { "localhost" } else { &host.name };
        passwords::look_up(path, [name, &host.port.to_string(), self.database(), self.user()])
    }
}

/// Without the password.
impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let hosts: Vec<_> = self.hosts.iter().map(|host| host.name.as_str()).collect();
        write!(formatter, "postgres://{}/{}", hosts.join(","), self.database())
    }
}
