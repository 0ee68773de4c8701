//! The state machine that joins the parts. Inputs are `handle_*`; after any of them, call [`Camera::poll`].

use std::{
    collections::BTreeMap,
    net::IpAddr,
    time::{Duration, Instant},
};

use mavlink::{MessageData, dialects::common::*};

use super::{
    Ack, Address, CameraState, Command, CommandRecord, Health, Lock, Message, Outcome, PeerId, PeerLink, Report,
    Target,
    box_feed::image_status,
    command_id,
    commands::Request,
    device::{Device, c_string},
    gimbal::Gimbal,
    identity::{Identity, Route},
    peer::{Alarm, Peer},
    telemetry::Telemetry,
    topic::Topic,
    track::{Track, View},
};
use crate::pointing::{CameraSettings, GeolocationSettings, GimbalSettings};

/// The longest sleep, which bounds how late a stalled tracker is noticed.
const MAX_SLEEP: Duration = Duration::from_millis(100);
const TELEMETRY_REQUEST_INTERVAL: Duration = Duration::from_secs(5);
const TELEMETRY_HZ: f32 = 10.0;

/// Validated settings; see [`crate::link::MavlinkSettings`] for the first four.
#[derive(Clone, Debug)]
pub struct Config {
    pub system_id: Option<u8>,
    pub component_id: u8,
    pub allowed_systems: Vec<u8>,
    pub status_hz: f32,
    pub camera: CameraSettings,
    pub gimbal: GimbalSettings,
    pub geolocation: GeolocationSettings,
}

#[derive(Debug)]
pub struct Output {
    /// To be sent in this order.
    pub messages: Vec<(PeerId, Message)>,
    /// When to poll again if nothing happens first.
    pub wake: Instant,
}

/// What the operator was last told in words.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Announced {
    Nothing,
    Tracking,
    Lost,
    Stale,
    NoVideo,
    Fault,
}

#[derive(Debug)]
pub struct Camera {
    identity: Identity,
    device: Device,
    gimbal: Option<Gimbal>,
    peers: BTreeMap<PeerId, Peer>,
    announced: Announced,
    telemetry_request_due: Instant,
}

impl Camera {
    pub fn new(now: Instant, config: Config) -> Self {
        Self {
            identity: Identity::new(config.system_id, config.component_id),
            gimbal: config.gimbal.enabled.then(|| Gimbal::new(now, &config.gimbal)),
            device: Device {
                config,
                started: now,
                state: CameraState::default(),
                track: Track::default(),
                telemetry: Telemetry::default(),
            },
            peers: BTreeMap::new(),
            announced: Announced::Nothing,
            telemetry_request_due: now,
        }
    }

    /// The sender of every message.
    pub fn address(&self) -> Address {
        self.identity.address
    }

    /// The lock that the tracker should hold.
    pub fn lock(&self) -> Option<Lock> {
        self.device.track.lock()
    }

    pub fn hears_autopilot(&self, now: Instant) -> bool {
        self.identity.autopilot(now).is_some()
    }

    pub fn gimbal_state(&self) -> &'static str {
        self.gimbal.as_ref().map_or("off", Gimbal::state)
    }

    pub fn add_peer(&mut self, now: Instant, id: PeerId, link: PeerLink) {
        self.peers.insert(id, Peer::new(now, link));
    }

    pub fn remove_peer(&mut self, id: PeerId) {
        self.peers.remove(&id);
    }

    /// Sets the host that a stream served on every interface is advertised under to this peer.
    pub fn set_local_address(&mut self, id: PeerId, address: IpAddr) {
        self.peers.entry(id).and_modify(|peer| peer.local_address = Some(address));
    }

    /// The messages for this peer that a full queue has dropped since the last call.
    pub fn take_dropped(&mut self, id: PeerId) -> u64 {
        self.peers.get_mut(&id).map_or(0, |peer| std::mem::take(&mut peer.dropped))
    }

    pub fn handle_camera(&mut self, now: Instant, state: CameraState) {
        if state.health != self.device.state.health {
            self.device.track.update(now, None);
        }
        self.device.state = state;
    }

    pub fn handle_report(&mut self, now: Instant, report: Report) {
        if self.lock().is_none_or(|lock| lock.id != report.lock) {
            return;
        }
        match report.outcome {
            Outcome::Estimate(sighting) => {
                self.device.track.update(now, Some(sighting));
                self.device.telemetry.push_sighting(sighting);
            }
            Outcome::Ended(reason) => {
                self.stop();
                self.tell(MavSeverity::MAV_SEVERITY_WARNING, &reason);
            }
        }
    }

    /// Takes a message that `sender` sent through `peer`. Returns the record of a lock or stop.
    pub fn handle_message(
        &mut self,
        now: Instant,
        peer: PeerId,
        sender: Address,
        message: &Message,
    ) -> Option<CommandRecord> {
        let (us, from) = (self.address(), Route { address: sender, peer });
        if let Some(command) = Command::parse(message) {
            return self.handle_command(now, from, &command);
        }
        if let Some(heartbeat) = message.get() {
            self.identity.handle_heartbeat(now, from, &heartbeat);
        } else if let Some(answer) = self.echo(now, sender, message) {
            self.peers.get_mut(&peer)?.reply(answer);
        } else if sender.system == us.system {
            self.handle_vehicle(now, from, message);
        }
        None
    }

    /// The answer to a TIMESYNC or PING request.
    fn echo(&self, now: Instant, sender: Address, message: &Message) -> Option<Message> {
        let Address { system: target_system, component: target_component } = sender;
        if let Some(TIMESYNC_DATA { tc1: 0, ts1, target_system: system, target_component: component }) = message.get() {
            // A time of 0 would make the answer a request.
            let tc1 = ((now - self.device.started).as_nanos() as i64).max(1);
            let ours = Address::new(system, component).includes(self.address());
            return ours.then(|| Message::new(&TIMESYNC_DATA { tc1, ts1, target_system, target_component }));
        }
        #[expect(deprecated, reason = "MAVSDK still sends it")]
        {
            let ping =
                message.get::<PING_DATA>().filter(|ping| (ping.target_system, ping.target_component) == (0, 0))?;
            Some(Message::new(&PING_DATA { target_system, target_component, ..ping }))
        }
    }

    /// Takes a message from another component of our own vehicle.
    fn handle_vehicle(&mut self, now: Instant, from: Route, message: &Message) {
        let (us, autopilot) = (self.address(), self.identity.autopilot(now));
        let yielded = self.gimbal.as_ref().is_some_and(Gimbal::has_yielded);
        if let Some(attitude) = message.get() {
            self.device.telemetry.handle_gimbal(
                now,
                from.address.component,
                &attitude,
                self.device.config.gimbal.device_id,
            );
        } else if let (Some(status), Some(gimbal)) = (message.get(), &mut self.gimbal) {
            gimbal.handle_status(now, from, us, &status);
        } else if let (Some(channels), Some(gimbal)) = (message.get(), &mut self.gimbal) {
            gimbal.handle_sticks(now, &channels);
        } else if let (Some(ack), Some(gimbal)) = (Ack::parse(message), &mut self.gimbal) {
            if ack.target.includes(us) && gimbal.route(autopilot).is_some_and(|manager| manager.address == from.address)
            {
                gimbal.handle_ack(now, &ack);
            }
        } else if from.address.component == autopilot.map_or(1, |autopilot| autopilot.address.component) {
            self.device.telemetry.handle_autopilot(now, message);
        }
        if !yielded && self.gimbal.as_ref().is_some_and(Gimbal::has_yielded) {
            tracing::info!("the gimbal is not ours to point until the next lock");
            self.tell(MavSeverity::MAV_SEVERITY_NOTICE, "not in control of the gimbal");
        }
    }

    fn handle_command(&mut self, now: Instant, from: Route, command: &Command) -> Option<CommandRecord> {
        let us = self.address();
        if !command.target.includes(us) || command.target.component == 0 && !command.concerns_cameras(us.component) {
            return None;
        }
        let earlier = self.lock();
        let outcome = command.request(us.component).and_then(|request| self.perform(now, from, request));
        let result = outcome.err().unwrap_or(MavResult::MAV_RESULT_ACCEPTED);
        self.peers
            .get_mut(&from.peer)?
            .acknowledge(Ack { command: command.id, result, target: from.address }.message());
        command.is_lock_or_stop().then(|| CommandRecord {
            received: now,
            system: from.address.system,
            component: from.address.component,
            command: command.id,
            params: command.params,
            result: result as u8,
            lock: self.lock().filter(|&lock| Some(lock) != earlier).map(|lock| lock.id),
        })
    }

    fn perform(&mut self, now: Instant, from: Route, request: Request) -> Result<(), MavResult> {
        let allowed = &self.device.config.allowed_systems;
        let stranger = !allowed.is_empty() && !allowed.contains(&from.address.system);
        let (device, peer) = (&self.device, self.peers.get_mut(&from.peer).ok_or(MavResult::MAV_RESULT_FAILED)?);
        match request {
            Request::Lock(_) | Request::Stop | Request::SetRate(..) if stranger => {
                return Err(MavResult::MAV_RESULT_DENIED);
            }
            Request::Lock(target) => self.start(now, from.address, target)?,
            Request::Stop => self.stop(),
            Request::Send(topic) => peer.reply(device.describe(now, topic, peer.local_address)?),
            Request::SendHeartbeat => peer.reply(device.heartbeat(now)),
            Request::SendInterval(message_id) => {
                // -1 means not streamed, and 0 not available.
                let interval_us = match Topic::from_id(message_id.into()).filter(|&topic| device.offers(topic)) {
                    Some(topic) => {
                        peer.interval(topic, device).map_or(-1, |time| (time.as_secs_f64() * 1e6).round() as i32)
                    }
                    None if u32::from(message_id) == HEARTBEAT_DATA::ID => 1_000_000,
                    None => 0,
                };
                peer.reply(Message::new(&MESSAGE_INTERVAL_DATA { interval_us, message_id }));
            }
            Request::SetRate(topic, rate) if device.offers(topic) => peer.set_rate(now, topic, rate),
            Request::SetRate(..) => return Err(MavResult::MAV_RESULT_DENIED),
            Request::Streaming => {}
        }
        Ok(())
    }

    fn start(&mut self, now: Instant, sender: Address, target: Target) -> Result<(), MavResult> {
        let frame_size = match (&self.device.state.health, self.device.frame_size()) {
            (Health::Ready, Some(size)) => size,
            (Health::Fault(_), _) => return Err(MavResult::MAV_RESULT_FAILED),
            _ => return Err(MavResult::MAV_RESULT_TEMPORARILY_REJECTED),
        };
        if matches!(target, Target::Rectangle(rect) if (rect.size() * frame_size).min_element() < 0.99) {
            return Err(MavResult::MAV_RESULT_DENIED);
        }
        self.peers.values_mut().for_each(|peer| peer.handle_lock(now));
        if self.device.track.start(now, sender, target) {
            self.device.telemetry.clear_sightings();
            self.gimbal.iter_mut().for_each(|gimbal| gimbal.handle_lock(now));
        }
        Ok(())
    }

    fn stop(&mut self) {
        self.device.track.stop();
        self.gimbal.iter_mut().for_each(Gimbal::handle_stop);
    }

    /// Sends every peer a line of text.
    fn tell(&mut self, severity: MavSeverity, text: &str) {
        let text = c_string(&format!("Tracker: {text}"));
        let message = Message::new(&STATUSTEXT_DATA { severity, text, id: 0, chunk_seq: 0 });
        self.peers.values_mut().for_each(|peer| peer.reply(message.clone()));
    }

    fn announce_changes(&mut self, now: Instant) {
        use MavSeverity::{MAV_SEVERITY_ERROR as ERROR, MAV_SEVERITY_INFO as INFO, MAV_SEVERITY_WARNING as WARNING};
        let (state, severity, text) = match (self.device.view(now), &self.device.state.health) {
            (View::Pending, _) => return,
            (View::Fault, Health::NoVideo) => (Announced::NoVideo, ERROR, "no video"),
            (View::Fault, Health::Fault(reason)) => (Announced::Fault, ERROR, reason.as_str()),
            (View::Fault, _) => (Announced::Fault, ERROR, "stalled"),
            (View::Box { .. }, _) if self.device.track.is_stale() => {
                (Announced::Stale, WARNING, "the picture is frozen or late")
            }
            (View::Box { .. }, _) => (Announced::Tracking, INFO, "tracking"),
            (View::Idle, _) if self.lock().is_some() => (Announced::Lost, WARNING, "target lost"),
            (View::Idle, _) => (Announced::Nothing, INFO, "ready"),
        };
        let earlier = self.announced;
        if state == earlier || self.peers.is_empty() {
            return;
        }
        self.announced = state;
        // The idle status says enough about a stop.
        if state != Announced::Nothing || matches!(earlier, Announced::NoVideo | Announced::Fault) {
            let text = text.to_owned();
            self.tell(severity, &text);
        }
    }

    /// ArduPilot streams nothing on a port until it is asked.
    fn request_telemetry(&mut self, now: Instant) {
        let wanted = self.lock().is_some() && (self.device.geolocates() || self.gimbal.is_some());
        let Some(autopilot) = self.identity.autopilot(now).filter(|_| wanted && now >= self.telemetry_request_due)
        else {
            return;
        };
        self.telemetry_request_due = now + TELEMETRY_REQUEST_INTERVAL;
        let mut ids = self.device.telemetry.lacking(now, self.device.config.camera.mount);
        ids.extend(self.gimbal.iter().filter(|gimbal| gimbal.lacks_sticks(now)).map(|_| RC_CHANNELS_DATA::ID));
        if let Some(peer) = self.peers.get_mut(&autopilot.peer) {
            for id in ids {
                let params = [id as f32, 1e6 / TELEMETRY_HZ];
                peer.reply(Command::new(command_id::SET_MESSAGE_INTERVAL, autopilot.address, &params).message(0));
            }
        }
    }

    /// Everything that is due.
    pub fn poll(&mut self, now: Instant) -> Output {
        self.announce_changes(now);
        self.request_telemetry(now);
        let mut alarm = Alarm { now, wake: now + MAX_SLEEP };
        let mut messages = Vec::new();
        for (&id, peer) in &mut self.peers {
            messages.extend(std::iter::from_fn(|| peer.poll(&mut alarm, &self.device)).map(|message| (id, message)));
        }
        // While the manager is out of reach nothing is polled, so the stops that it is owed wait for its return.
        if let Some(gimbal) = &mut self.gimbal
            && let Some(manager) = gimbal.route(self.identity.last_autopilot())
            && let Some(peer) = self.peers.get_mut(&manager.peer)
        {
            while let Some(message) =
                gimbal.poll(&mut alarm, &self.device, self.identity.address, manager.address, &peer.link)
            {
                peer.spend(now, &message);
                messages.push((manager.peer, message));
            }
        }
        Output { messages, wake: alarm.wake }
    }

    /// The last messages, which stop and release the gimbal and clear every box.
    pub fn shut_down(&mut self) -> Vec<(PeerId, Message)> {
        self.stop();
        let mut messages = Vec::new();
        if let Some(gimbal) = &mut self.gimbal
            && let Some(manager) = gimbal.route(self.identity.last_autopilot())
        {
            messages.extend(
                std::iter::from_fn(|| gimbal.wind_down(manager.address)).map(|message| (manager.peer, message)),
            );
        }
        messages.extend(self.peers.keys().flat_map(|&id| std::iter::repeat_n((id, image_status(View::Idle)), 2)));
        messages
    }
}
