//! Who a request is from, and whether it is let in. Submitting a job is running code, so this comes before every route.

use std::{
    collections::HashMap,
    num::NonZeroU32,
    sync::Arc,
    time::{Duration, Instant},
};

use axum::{
    extract::{Request, State},
    http::{HeaderValue, Method, header},
    middleware::Next,
    response::{IntoResponse, Response},
};
use governor::{DefaultKeyedRateLimiter, Quota};
use keirin_files::Limits;
use keirin_model::{PoolPath, Role, Token, record::Setting};
use tokio::{net::unix::UCred, sync::RwLock};

use super::{
    Api, ApiError, Result,
    reply::UnreadReplies,
    seats::{Seat, Seats},
};
use crate::vault::fingerprint;

/// A change on this server is seen at once. This is for those that another has made.
const TOKENS_STAY_FRESH: Duration = Duration::from_secs(1);

/// The other end of a connection.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Peer {
    /// With its user and its process, as the kernel tells them.
    Local(Option<UCred>),
    Remote,
    OneTooMany,
}

/// Each has its own rate and its own readers, so that a flood of one kind never keeps out a kill.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Class {
    Read,
    Submit,
    Control,
}

pub(super) struct Caller {
    pub(super) name: Arc<str>,
    pub(super) role: Role,
    pub(super) pools: Vec<PoolPath>,
}

impl Caller {
    pub(super) fn may_use(&self, pool: &PoolPath) -> Result<()> {
        if self.role == Role::Admin || self.pools.iter().any(|own| pool.is_within(own)) {
            return Ok(());
        }
        let own: Vec<_> = self.pools.iter().map(ToString::to_string).collect();
        Err(ApiError::forbidden(format!("token `{}` is not for pool {pool}; it is for {}", self.name, own.join(", "))))
    }
}

/// What the gate has found out about a request that it let in.
#[derive(Clone)]
pub(super) struct Pass {
    pub(super) caller: Arc<Caller>,
    pub(super) class: Class,
    /// Whose shares it uses up: its token's, or on the socket, where all callers are one user, its process's.
    pub(super) account: Arc<str>,
}

type CallersByHash = HashMap<String, Arc<Caller>>;

pub(super) struct Gate {
    /// The server's own user and root.
    locals: [(u32, Arc<Caller>); 2],
    /// With when they were read.
    tokens: RwLock<(Option<Instant>, CallersByHash)>,
    rates: DefaultKeyedRateLimiter<(Arc<str>, Class)>,
    seats: Arc<Seats>,
    unread: UnreadReplies,
}

impl Gate {
    pub(super) fn new(limits: Limits) -> Self {
        let local = |user: u32| {
            let name = uzers::get_user_by_uid(user)
                .map_or(format!("uid-{user}"), |user| user.name().to_string_lossy().into_owned());
            (user, Arc::new(Caller { name: name.into(), role: Role::Admin, pools: Vec::new() }))
        };
        let quota = Quota::per_second(NonZeroU32::new(limits.requests_per_second).unwrap_or(NonZeroU32::MIN));
        Self {
            locals: [uzers::get_effective_uid(), 0].map(local),
            tokens: RwLock::default(),
            rates: DefaultKeyedRateLimiter::keyed(quota),
            seats: Arc::new(Seats::new(limits.connections)),
            unread: UnreadReplies::default(),
        }
    }

    pub(super) async fn tokens_changed(&self) {
        self.tokens.write().await.0 = None;
    }

    pub(super) fn is_local_name(&self, name: &str) -> bool {
        self.locals.iter().any(|(_, caller)| &*caller.name == name)
    }
}

impl Api {
    /// With their hashes.
    pub(super) async fn tokens(self: &Arc<Self>) -> Result<Vec<(String, Token)>> {
        let settings = self.peek_as(Class::Control, |store| store.tokens()).await?;
        Ok(settings
            .into_iter()
            .filter_map(|setting| if let Setting::Token { token, hash } = setting { Some((hash, token)) } else { None })
            .collect())
    }

    async fn holder_of(self: &Arc<Self>, token: &str) -> Result<Option<Arc<Caller>>> {
        let (hash, is_fresh) = (fingerprint(token.as_bytes()), |read: Option<Instant>| {
            read.is_some_and(|read| read.elapsed() < TOKENS_STAY_FRESH)
        });
        if let tokens = self.gate.tokens.read().await
            && is_fresh(tokens.0)
        {
            return Ok(tokens.1.get(&hash).cloned());
        }
        let mut tokens = self.gate.tokens.write().await;
        if !is_fresh(tokens.0) {
            let caller = |Token { grant, .. }| {
                Arc::new(Caller { name: (*grant.name).into(), role: grant.role, pools: grant.pools })
            };
            match self.tokens().await {
                Ok(stored) => tokens.1 = stored.into_iter().map(|(hash, token)| (hash, caller(token))).collect(),
                Err(error) if tokens.0.is_none() => return Err(error),
                // None can be revoked while the store is away.
                Err(_) => {}
            }
            tokens.0 = Some(Instant::now());
        }
        Ok(tokens.1.get(&hash).cloned())
    }
}

fn class_of(request: &Request) -> Class {
    match (request.method(), request.uri().path()) {
        (&Method::GET | &Method::HEAD, _) => Class::Read,
        (_, "/v1/jobs" | "/v1/submissions" | "/v1/previews") => Class::Submit,
        _ => Class::Control,
    }
}

pub(super) async fn admit(State(api): State<Arc<Api>>, request: Request, next: Next) -> Response {
    let response = answer_if_known(&api, request, next).await.into_response();
    if !response.status().is_success() {
        api.metrics.count_refusal(response.status().as_u16());
    }
    response
}

async fn answer_if_known(api: &Arc<Api>, mut request: Request, next: Next) -> Result<Response> {
    let (class, path) = (class_of(&request), request.uri().path().to_owned());
    let (caller, account) = match request.extensions().get::<Peer>().copied() {
        // The socket's mode says the same, but anyone could have connected in the moment before it was set.
        Some(Peer::Local(process)) => {
            let user = process.map(|process| process.uid());
            let (_, caller) = api.gate.locals.iter().find(|(own, _)| Some(*own) == user).ok_or_else(|| {
                ApiError::forbidden("this server is another user's; set KEIRIN_HOME to a folder of your own")
            })?;
            let pid = process.and_then(|process| process.pid()).unwrap_or_default();
            (caller.clone(), format!("process {pid}").into())
        }
        Some(Peer::Remote) if path == "/healthz" => return Ok(next.run(request).await),
        Some(Peer::Remote) => {
            let header =
                request.headers().get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
            let token = header
                .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
                .map(|(_, token)| token.trim().to_owned());
            let token = token.ok_or_else(|| {
                ApiError::unauthenticated("a token is needed; set KEIRIN_TOKEN, or send `Authorization: Bearer TOKEN`")
            })?;
            let caller = api
                .holder_of(&token)
                .await?
                .ok_or_else(|| ApiError::unauthenticated("this token is unknown or revoked; ask an admin for one"))?;
            if request.extensions().get::<Seat>().is_some_and(|seat| !seat.claim(&api.gate.seats, &caller.name)) {
                return Ok(too_many_connections(&caller.name, api.config.limits));
            }
            let too_fast = |_| {
                ApiError::busy(format!(
                    "token `{}` is past the limit of {} requests a second",
                    caller.name, api.config.limits.requests_per_second
                ))
            };
            api.gate.rates.check_key(&(caller.name.clone(), class)).map_err(too_fast)?;
            (caller.clone(), caller.name.clone())
        }
        Some(Peer::OneTooMany) | None => {
            return Err(ApiError::busy(format!(
                "the server is at its limit of {} connections",
                api.config.limits.connections
            )));
        }
    };
    request.extensions_mut().insert(Pass { caller, class, account: Arc::clone(&account) });
    let response = next.run(request).await;
    // Only a read can still be refused, since 429 means that nothing was done.
    if class == Class::Read { api.gate.unread.count(&account, response) } else { Ok(response) }
}

/// The connection is closed too, or it would keep the place that it was refused.
fn too_many_connections(token: &str, limits: Limits) -> Response {
    let cause = format!("token `{token}` has its whole share of the server's {} connections", limits.connections);
    ([(header::CONNECTION, HeaderValue::from_static("close"))], ApiError::busy(cause)).into_response()
}

/// For the routes that need this role.
pub(super) async fn require(
    State((api, role)): State<(Arc<Api>, Role)>,
    request: Request,
    next: Next,
) -> Result<Response> {
    let Pass { caller, .. } =
        request.extensions().get().ok_or_else(|| ApiError::unauthenticated("a token is needed"))?;
    if caller.role < role {
        return Err(ApiError::forbidden(format!(
            "this takes the role {role}, and token `{}` has {}",
            caller.name, caller.role
        )));
    }
    let is_about_this_server = ["/metrics", "/v1/server/stop"].contains(&request.uri().path());
    if let Some(trouble) =
        api.bulletin.trouble.borrow().as_ref().filter(|_| api.store.is_shared() && !is_about_this_server)
    {
        return Err(ApiError::not_leading(trouble));
    }
    Ok(next.run(request).await)
}
