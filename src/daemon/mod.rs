//! The daemon: camera to tracker to MAVLink, each on its own thread, under supervision.

mod board;
mod capture;
mod checkup;
mod directories;
mod inbox;
mod inference;
mod journal;
mod logging;
mod notify;
mod repeats;
mod ring;
mod scene;
mod status;
mod streaming;
mod supervisor;
mod worker;

use std::{future::pending, io, sync::Arc, time::Duration};

use anyhow::Context;
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::{mpsc, oneshot, watch},
};

pub use checkup::{Finding, Grade, examine};
pub use directories::Directories;
use inference::warm_tracker;
pub use logging::Logging;
pub use scene::Scene;
pub use status::{CameraStatus, Spread, Status, StreamStatus, TargetStatus, TrackerStatus};

use self::{
    board::Board,
    inbox::{Inbox, Order},
    notify::Notifier,
    status::StatusSocket,
    supervisor::Crew,
    worker::{POLL, Worker},
};
use crate::{
    flight_log::FlightLog,
    link,
    protocol::{CommandRecord, Lock},
    settings::{Settings, SettingsError},
    video::Input,
};

/// What every thread can reach.
struct Shared {
    settings: Settings,
    board: Board,
    inbox: Inbox,
    flight_log: Option<FlightLog>,
    mavlink: watch::Receiver<link::Status>,
}

impl Shared {
    fn event(&self, text: String) {
        if let Some(log) = &self.flight_log {
            log.event(text);
        }
    }

    fn status(&self) -> Status {
        let flight_log = self.flight_log.as_ref().map(FlightLog::status);
        Status { flight_log, mavlink: self.mavlink.borrow().clone(), ..self.board.status() }
    }
}

/// The MAVLink service that `settings` describe.
fn mavlink_service(
    settings: &Settings,
    directories: &Directories,
) -> Result<(link::Service, link::Handle), SettingsError> {
    let Settings { mavlink, camera, gimbal, geolocation, .. } = settings.clone();
    link::Service::new(link::Config { mavlink, camera, gimbal, geolocation, state_dir: directories.state.clone() })
        .map_err(|error| SettingsError::new(error.to_string()))
}

/// The source that `settings` name. A pipeline or URI that can never work is a fault of configuration.
fn source_input(settings: &Settings) -> anyhow::Result<Input> {
    Input::parse(&settings.source.input.0)
        .map_err(|error| SettingsError::new(format!("source.input: {error:#}")).into())
}

/// Completes on SIGTERM or SIGINT. Call it inside the runtime; the signals are caught from then on.
pub fn termination() -> io::Result<impl Future<Output = ()>> {
    // Catching this one turns a limit on file size into a write error, like a full disk.
    drop(signal(SignalKind::from_raw(libc::SIGXFSZ))?);
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

/// Runs until `shutdown` completes or a file source ends. An error means that the process should be restarted.
pub async fn run(
    settings: Settings,
    directories: &Directories,
    shutdown: impl Future<Output = ()>,
) -> anyhow::Result<()> {
    let input = source_input(&settings)?;
    let (service, link::Handle { camera, report, lock, commands, status }) = mavlink_service(&settings, directories)?;
    let notifier = Notifier::from_environment().context("cannot use NOTIFY_SOCKET")?;
    tracing::info!("mimtrack {} reading {input}", env!("CARGO_PKG_VERSION"));

    let mut others = Vec::new();
    let mut flight_log = None;
    if settings.flight_log.enabled {
        let (log, writer) = FlightLog::new(&settings, directories.flights(&settings.flight_log));
        flight_log = Some(log);
        others.push(Worker::spawn("flight-log", move |pulse| {
            writer.run(POLL, || pulse.beat());
            Ok(())
        })?);
    }
    let shared = Arc::new(Shared {
        board: Board::new(input.to_string(), &settings.stream, camera),
        inbox: Inbox::new(Duration::from_millis(settings.tracker.click_delay_ms.into())),
        flight_log,
        mavlink: status,
        settings,
    });
    let [for_inference, for_capture, for_stream] = [(); 3].map(|()| Arc::clone(&shared));
    let inference = Worker::spawn("inference", move |pulse| inference::run(&for_inference, report, pulse))?;
    let capture = Worker::spawn("capture", move |pulse| capture::run(&input, &for_capture, pulse))?;
    if shared.settings.stream.listen.is_some() || shared.settings.stream.push.is_some() {
        others.push(Worker::spawn("stream", move |pulse| streaming::run(&for_stream, pulse))?);
    }
    let mut crew = Crew { capture, inference, others };

    let (stop_mavlink, mavlink_stopping) = oneshot::channel();
    let socket = StatusSocket::bind(&directories.runtime);
    let oversee = async {
        let outcome = tokio::select! {
            outcome = crew.supervise(&shared, &notifier) => outcome,
            () = shutdown => Ok(()),
            outcome = relay(&shared, lock, commands) => outcome,
            never = answer_status(socket, &shared) => never,
        };
        notifier.send("STOPPING=1");
        match &outcome {
            Ok(()) => tracing::info!("stopping"),
            Err(_) => shared.board.failed(),
        }
        let _ = stop_mavlink.send(());
        crew.stop().await;
        outcome
    };
    tokio::join!(service.run(async { _ = mavlink_stopping.await }), oversee).1
}

/// Passes the ground's orders to the tracker, and its commands to the flight log.
async fn relay(
    shared: &Shared,
    mut lock: watch::Receiver<Option<Lock>>,
    mut commands: mpsc::Receiver<CommandRecord>,
) -> anyhow::Result<()> {
    loop {
        tokio::select! {
            changed = lock.changed() => {
                changed.context("the MAVLink service has ended")?;
                let order = lock.borrow_and_update().map_or(Order::Stop, Order::Lock);
                shared.inbox.post(|inbox| inbox.order = Some(order));
            }
            Some(command) = commands.recv() => {
                if let Some(log) = &shared.flight_log {
                    log.command(command);
                }
            }
        }
    }
}

async fn answer_status(socket: anyhow::Result<StatusSocket>, shared: &Shared) -> ! {
    match socket {
        Ok(socket) => socket.serve(|| shared.status()).await,
        Err(error) => {
            tracing::warn!("`mimtrack status` will not reach this daemon: {error:#}");
            pending().await
        }
    }
}
