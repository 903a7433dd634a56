//! Replies that their callers have yet to read. The memory or disk that they take counts against those callers.

use std::{
    pin::Pin,
    task::{Context, Poll, ready},
};

use axum::{
    body::{Body, Bytes, HttpBody},
    response::Response,
};
use hyper::body::{Frame, SizeHint};
use keirin_model::Size;
use tokio::sync::OwnedSemaphorePermit;

use super::{ApiError, Result, shares::Shares};

const UNREAD_BYTES_OF_ONE_CALLER: usize = 128 << 20;
/// A reply goes to its connection in pieces of this size. One of a single piece is not counted.
const PIECE: usize = 64 << 10;

pub(super) struct UnreadReplies(Shares);

impl Default for UnreadReplies {
    fn default() -> Self {
        Self(Shares::new(UNREAD_BYTES_OF_ONE_CALLER))
    }
}

impl UnreadReplies {
    /// Refuses the reply if this account has too much unread already.
    pub(super) fn count(&self, account: &str, response: Response) -> Result<Response> {
        let size = response.body().size_hint().lower() as usize;
        if size <= PIECE {
            return Ok(response);
        }
        let permit = self.0.try_take(account, size).ok_or_else(|| {
            let limit = Size(UNREAD_BYTES_OF_ONE_CALLER as u64);
            ApiError::busy(format!("this caller is at the limit of {limit} of replies that it has yet to read"))
        })?;
        Ok(response.map(|body| holding(permit, body)))
    }
}

/// The same body, which keeps the permit until the connection has taken all of it, or has closed.
pub(super) fn holding(permit: OwnedSemaphorePermit, body: Body) -> Body {
    Body::new(Holding { body, unsent: Bytes::new(), _permit: permit })
}

/// A connection takes a piece of any size at once, and asks for more only once it has written most of what it has.
struct Holding {
    body: Body,
    unsent: Bytes,
    _permit: OwnedSemaphorePermit,
}

impl HttpBody for Holding {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context,
    ) -> Poll<Option<std::result::Result<Frame<Bytes>, axum::Error>>> {
        if self.unsent.is_empty() {
            let Some(frame) = ready!(Pin::new(&mut self.body).poll_frame(context)?) else { return Poll::Ready(None) };
            match frame.into_data() {
                Ok(data) => self.unsent = data,
                Err(trailers) => return Poll::Ready(Some(Ok(trailers))),
            }
        }
        let length = self.unsent.len().min(PIECE);
        Poll::Ready(Some(Ok(Frame::data(self.unsent.split_to(length)))))
    }

    fn size_hint(&self) -> SizeHint {
        let length = self.body.size_hint().exact().map(|rest| rest + self.unsent.len() as u64);
        length.map(SizeHint::with_exact).unwrap_or_default()
    }
}
