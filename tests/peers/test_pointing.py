"""The gimbal and the target's coordinates, with a simulated autopilot."""

import math
import time

import pytest
from autopilot import HFOV_DEG, LAT, LON, SETPOINT, Autopilot, turning
from peer import ACCEPTED, STOP, TRACK_RECTANGLE
from scene import HEIGHT, WIDTH

LENS = f"camera.hfov_deg = {HFOV_DEG}"


@pytest.fixture
def pointing(start, ground, scene, keep):
    """A daemon that is turning a jammed gimbal, so that the target stays off centre."""
    scene.path = lambda _: (520, 90)
    daemon = start(LENS, "gimbal.enabled = true")
    autopilot = keep(Autopilot(ground))
    ground.lock(scene.corners())
    setpoint = ground.wait(SETPOINT, turning)
    assert setpoint.angular_velocity_y > 0 and setpoint.angular_velocity_z > 0 and autopilot.owner == (7, 100)
    return daemon, autopilot


def test_the_gimbal_brings_the_target_to_the_centre_and_is_given_back(start, ground, scene, keep):
    scene.path = lambda _: (520, 90)
    start(LENS, "gimbal.enabled = true")
    autopilot = keep(Autopilot(ground, scene))
    ground.lock(scene.corners())
    time.sleep(4)
    assert scene.centre() == pytest.approx((0.5, 0.5), abs=0.05)
    since = time.monotonic()
    assert ground.command(STOP) == ACCEPTED
    ground.wait("COMMAND_LONG", lambda command: command.command == 1001, since)
    assert autopilot.owner == (0, 0) and not turning(ground.all(SETPOINT)[-1])


def test_sigterm_stops_and_releases_the_gimbal(pointing, ground):
    daemon, autopilot = pointing
    since = time.monotonic()
    assert daemon.terminate() == 0
    ground.wait("COMMAND_LONG", lambda command: (command.command, command.param1) == (1001, -3), since)
    assert [turning(setpoint) for setpoint in ground.all(SETPOINT)[-5:]] == [False] * 5
    assert autopilot.owner == (0, 0)


def test_frozen_video_stops_the_gimbal(pointing, ground, scene):
    scene.frozen = True
    ground.wait(SETPOINT, lambda setpoint: not turning(setpoint))
    ground.wait("STATUSTEXT", lambda status: "no video" in status.text, since=0)
    assert not turning(ground.all(SETPOINT)[-1])


def test_a_camera_that_repeats_one_picture_stops_the_gimbal_and_the_fixes(pointing, ground, scene):
    daemon, autopilot = pointing
    autopilot.pitch = -1
    scene.noisy = True
    assert ground.collect("CAMERA_TRACKING_GEO_STATUS", 3) and turning(ground.all(SETPOINT)[-1])
    scene.noisy = False
    ground.wait("STATUSTEXT", lambda status: "frozen" in status.text)
    assert not turning(ground.all(SETPOINT)[-1]) and not ground.collect("CAMERA_TRACKING_GEO_STATUS", 1)
    assert "the picture has frozen" in daemon.log()

    since = time.monotonic()
    assert ground.command(TRACK_RECTANGLE, *(corner + 0.001 for corner in scene.corners())) == ACCEPTED
    ground.wait(SETPOINT, turning, since)
    ground.wait(SETPOINT, lambda setpoint: not turning(setpoint))

    scene.noisy = True
    ground.wait(SETPOINT, turning)
    ground.wait("CAMERA_TRACKING_GEO_STATUS")


def test_the_pilot_takes_the_gimbal(pointing, ground):
    _, autopilot = pointing
    time.sleep(0.6)
    autopilot.owner = (255, 190)
    ground.wait("STATUSTEXT", lambda status: "gimbal" in status.text, since=0)
    assert not any(map(turning, ground.collect(SETPOINT, 1.5))) and autopilot.owner == (255, 190)


def test_a_target_100_m_away_is_located_within_1_m_while_telemetry_lasts(start, ground, scene, keep):
    scene.path = lambda _: (WIDTH / 2, HEIGHT / 2)
    start(LENS)
    autopilot = keep(Autopilot(ground))
    autopilot.pitch = -math.asin(0.6)
    time.sleep(0.5)
    assert ground.command(TRACK_RECTANGLE, *scene.corners()) == ACCEPTED
    fix = ground.wait("CAMERA_TRACKING_GEO_STATUS")
    # At 45 degrees north, a degree is 111,132 m of latitude and 78,847 m of longitude.
    north, east = (fix.lat - LAT) * 0.0111132, (fix.lon - LON) * 0.0078847
    assert math.hypot(north, east - 80) < 1 and (fix.alt, fix.dist) == pytest.approx((400, 100), abs=1)
    assert not ground.all(SETPOINT)
    autopilot.close()
    time.sleep(1.5)
    assert not ground.collect("CAMERA_TRACKING_GEO_STATUS", 1)
