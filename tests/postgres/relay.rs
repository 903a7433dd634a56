//! A network between the servers and their database, which can fail in the middle of a commit.

use std::{
    io::{self, Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    sync::{Arc, Mutex},
    thread,
};

use crate::support::until;

/// What is lost, along with the connection.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Loss {
    Commit,
    Reply,
}

/// With some text that the commit must have.
type NextLoss = Mutex<Option<(Loss, &'static str)>>;

pub(crate) struct Relay {
    pub(crate) url: String,
    next_loss: Arc<NextLoss>,
}

impl Relay {
    pub(crate) fn to(url: &str) -> Self {
        let (listener, database) =
            (TcpListener::bind("127.0.0.1:0").unwrap(), url.split(['@', '/']).nth(3).unwrap().to_owned());
        let relay = Self {
            url: url.replace(&database, &listener.local_addr().unwrap().to_string()),
            next_loss: Arc::default(),
        };
        let next_loss = relay.next_loss.clone();
        thread::spawn(move || {
            for server in listener.incoming().flatten() {
                let (Ok(database), next_loss) = (TcpStream::connect(&database), next_loss.clone()) else { continue };
                thread::spawn(move || carry(&server, &database, &next_loss));
            }
        });
        relay
    }

    /// Returns once it has happened, to a commit that stores a new job.
    pub(crate) fn lose(&self, loss: Loss) {
        self.lose_with(loss, "\"command\"");
    }

    /// The same for a commit that has this text.
    pub(crate) fn lose_with(&self, loss: Loss, text: &'static str) {
        *self.next_loss.lock().unwrap() = Some((loss, text));
        until("a commit to be cut off", || self.next_loss.lock().unwrap().is_none());
    }
}

fn carry(mut server: &TcpStream, mut database: &TcpStream, next_loss: &NextLoss) {
    [server, database].iter().for_each(|stream| stream.set_nodelay(true).unwrap());
    thread::scope(|threads| {
        threads.spawn(move || (io::copy(&mut database, &mut server), server.shutdown(Shutdown::Both)));
        let (mut buffer, mut is_wanted) = (vec![0; 1 << 16], false);
        while let Ok(length @ 1..) = server.read(&mut buffer) {
            let text = String::from_utf8_lossy(&buffer[..length]);
            is_wanted |= next_loss.lock().unwrap().is_some_and(|(_, wanted)| text.contains(wanted));
            let loss = if text.contains("COMMIT") && std::mem::take(&mut is_wanted) {
                next_loss.lock().unwrap().take().map(|(loss, _)| loss)
            } else {
                None
            };
            if loss.is_some() {
                let _ = server.shutdown(Shutdown::Both);
            }
            if loss == Some(Loss::Commit) || database.write_all(&buffer[..length]).is_err() {
                break;
            }
        }
        let _ = database.shutdown(Shutdown::Write);
    });
}
