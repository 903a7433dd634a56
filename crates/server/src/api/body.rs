//! Receiving and parsing requests' bodies, such that a slow or large one holds up nobody else.

use std::{future::poll_fn, ops::Deref, pin::Pin, sync::Arc, time::Duration};

use axum::body::{Body, HttpBody};
use keirin_files::FileError;
use keirin_model::Size;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    task::spawn_blocking,
    time::{Instant, sleep, sleep_until, timeout},
};

use super::{Api, ApiError, Result, Session, shares::Shares};

/// For all large bodies together. They take it as their bytes arrive, so to declare a length takes none.
const ROOM: usize = 256 << 20;
/// A body of up to this size takes no room, so ordinary requests never wait. The limit on connections bounds them.
const SMALL: usize = 64 << 10;
const PATIENCE: Duration = Duration::from_secs(30);
/// A body that has been arriving for this long loses its room as soon as another waits for some.
const PATIENCE_WHEN_FULL: Duration = Duration::from_secs(2);
/// Long enough for those that are slow to lose their room.
const WAIT_FOR_ROOM: Duration = Duration::from_secs(4);
const LOOK_IF_FULL: Duration = Duration::from_millis(100);
/// Each takes a thread, and many times its body's size in memory.
const PARSES_OF_ONE_CALLER: usize = 2;

pub(super) struct Bodies {
    room: Arc<Semaphore>,
    parsers: Shares,
}

impl Default for Bodies {
    fn default() -> Self {
        Self { room: Arc::new(Semaphore::new(ROOM)), parsers: Shares::new(PARSES_OF_ONE_CALLER) }
    }
}

/// What a body counts against the limit on all of them. Keep it for as long as what was parsed from that body.
#[derive(Default)]
pub(super) struct Room(Option<OwnedSemaphorePermit>);

#[derive(Default)]
pub(super) struct Received {
    bytes: Vec<u8>,
    room: Room,
}

impl Deref for Received {
    type Target = [u8];
    fn deref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Bodies {
    async fn receive(&self, mut body: Body, limit: Size) -> Result<Received> {
        let (mut received, slow_from) = (Received::default(), Instant::now() + PATIENCE_WHEN_FULL);
        loop {
            let next_frame = poll_fn(|context| Pin::new(&mut body).poll_frame(context));
            let frame = tokio::select! {
                biased;
                frame = next_frame => frame,
                () = self.is_full_after(slow_from), if received.room.0.is_some() => {
                    return Err(ApiError::busy("the request's body came slowly, and others needed the memory that it took"));
                }
            };
            let Some(frame) = frame else { return Ok(received) };
            let frame = frame.map_err(|error| ApiError::invalid(format!("the request's body broke off: {error}")))?;
            let data = frame.into_data().unwrap_or_default();
            let length = received.len() + data.len();
            if length as u64 > limit.0 {
                return Err(ApiError::too_large(limit));
            } else if length > SMALL {
                self.grow(&mut received.room, length).await?;
            }
            received.bytes.extend_from_slice(&data);
        }
    }

    /// A semaphore gives all that it has to the first who waits, so it is empty whenever anyone does.
    async fn is_full_after(&self, start: Instant) {
        sleep_until(start).await;
        while self.room.available_permits() > 0 {
            sleep(LOOK_IF_FULL).await;
        }
    }

    async fn grow(&self, Room(taken): &mut Room, length: usize) -> Result<()> {
        let missing = length - taken.as_ref().map_or(0, OwnedSemaphorePermit::num_permits);
        let Ok(Ok(more)) = timeout(WAIT_FOR_ROOM, self.room.clone().acquire_many_owned(missing as u32)).await else {
            return Err(ApiError::overloaded());
        };
        match taken {
            Some(taken) => taken.merge(more),
            None => *taken = Some(more),
        }
        Ok(())
    }
}

impl Api {
    pub(super) async fn read_body(&self, body: Body, limit: Size) -> Result<Received> {
        if body.size_hint().lower() > limit.0 {
            return Err(ApiError::too_large(limit));
        }
        timeout(PATIENCE, self.bodies.receive(body, limit)).await.map_err(|_| ApiError::too_slow(PATIENCE))?
    }
}

type Parser<T> = fn(&[u8]) -> std::result::Result<T, FileError>;

impl Received {
    /// Parses off the threads that answer requests. Even a small YAML file can be much work, through its aliases.
    pub(super) async fn parse_aside<T: Send + 'static>(self, api: &Session, parse: Parser<T>) -> Result<(T, Room)> {
        let turn = api.bodies.parsers.take_one(&api.account).await;
        spawn_blocking(move || (self.parse(parse), drop(turn)).0).await.map_err(ApiError::internal)?
    }

    /// A little JSON is parsed sooner than it could be handed to another thread.
    pub(super) async fn parse_json<T: Send + 'static>(self, api: &Session, parse: Parser<T>) -> Result<(T, Room)> {
        if self.len() <= SMALL { self.parse(parse) } else { self.parse_aside(api, parse).await }
    }

    fn parse<T>(self, parse: Parser<T>) -> Result<(T, Room)> {
        Ok((parse(&self.bytes).map_err(ApiError::invalid)?, self.room))
    }
}
