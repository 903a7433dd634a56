//! `keirin server stop`

use std::time::Duration;

use keirin_client::{Client, Error, StopQuery};

use crate::{
    Global,
    exit::{DONE, Outcome},
    home::Home,
    print::note,
};

/// Stop the server. Running tasks go on, and the next server takes them over
#[derive(clap::Args)]
#[command(after_help = "Example:\n  keirin server stop --kill-tasks")]
pub(crate) struct Args {
    /// Kill every job first, and wait until their runs have ended
    #[arg(long)]
    kill_tasks: bool,
}

pub(crate) async fn run(args: Args, global: &Global) -> Outcome {
    let mut query = StopQuery::default();
    query.kill_tasks = args.kill_tasks;
    if let Some(connection) = global.connect_to_other() {
        connection?.stop_server(&query).await?;
        return DONE;
    }
    let home = Home::open()?;
    let tenant =
        if args.kill_tasks && (home.store().exists() || home.has_server() || home.config(None)?.store.is_some()) {
            // Tasks outlive their server, so it may take a new one to kill them.
            global.connect()?.stop_server(&query).await?;
            home.tenant()
        } else if home.has_server() {
            let (socket, waiting_on) = (home.socket()?, home.clone());
            let is_starting =
                move |outage: &keirin_client::Outage| match waiting_on.has_server() && outage.server_is_absent {
                    true => Ok(()),
                    false => Err(outage.cause.clone()),
                };
            let tenant = home.tenant();
            match Client::new(socket.path())?
                .on_delay(crate::connect::tell_of_delay)
                .on_outage(is_starting)
                .stop_server(&query)
                .await
            {
                Err(Error::Unreachable(_)) if !home.has_server() => {}
                stopped => stopped?,
            }
            tenant
        } else {
            note("keirin: no server is running");
            return DONE;
        };
    // Until its home is free, or has a new tenant.
    let pid = tenant.map(|tenant| tenant.pid);
    while home.has_server() && home.tenant().is_none_or(|tenant| Some(tenant.pid) == pid) {
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    DONE
}
