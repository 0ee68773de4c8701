"""A live camera with a known answer: a textured object moving over textured ground, served over TCP."""

import contextlib
import math
import socket
import threading
import time

import numpy as np

WIDTH, HEIGHT = 640, 360
TARGET_W, TARGET_H = 64, 48
MARGIN = 400  # Ground beyond the picture, for a gimbal to turn into.
FPS = 30


def texture(rng, height, width, cells):
    """Smooth noise from 0 to 1, with features of each size in `cells`."""
    total = np.zeros((height, width, 3))
    for cell in cells:
        layer = rng.random((height // cell + 2, width // cell + 2, 3))
        for axis, length in enumerate((height, width)):
            index, share = np.divmod(np.arange(length), cell)
            share = (share / cell).reshape((-1,) + (1,) * (2 - axis))
            layer = layer.take(index, axis) * (1 - share) + layer.take(index + 1, axis) * share
        total += layer
    return total / len(cells)


def make_pictures():
    rng = np.random.default_rng(1)
    ground = texture(rng, HEIGHT + 2 * MARGIN, WIDTH + 2 * MARGIN, (90, 20, 5))
    ground = (30, 50, 25) + 90 * ground[..., :1] + 40 * ground
    car = np.full((TARGET_H, TARGET_W, 3), (225.0, 60.0, 40.0))
    car[7:-7, 40:50] = car[10:-10, 7:13] = (25, 35, 60)
    car[17:-17, 17:36] = (240, 235, 225)
    car *= 0.7 + 0.3 * texture(rng, TARGET_H, TARGET_W, (9, 3))[..., :1]
    y, x = np.ogrid[-1 : 1 : TARGET_H * 1j, -1 : 1 : TARGET_W * 1j]
    return ground.astype(np.uint8), car.astype(np.uint8), (x**6 + y**6 <= 1)[..., None]


GROUND, CAR, CAR_MASK = make_pictures()


def circling(seconds):
    """The target's centre at about 150 px/s, so that 300 ms moves it most of its own length."""
    return WIDTH / 2 + 200 * math.sin(0.9 * seconds), HEIGHT / 2 + 130 * math.cos(0.9 * seconds)


def iou(a, b):
    """Of two boxes given by their corners."""
    shared = max(0, min(a[2], b[2]) - max(a[0], b[0])) * max(0, min(a[3], b[3]) - max(a[1], b[1]))
    return shared / ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - shared)


class Scene:
    def __init__(self):
        self.path = circling
        self.pan = (0.0, 0.0)  # How far the camera has turned, in pixels right and down.
        self.frozen = False
        self.noisy = False  # As a real sensor is. Without noise a still scene repeats exactly.
        self._noise = np.random.default_rng(2)
        self._start = time.monotonic()
        self._server = socket.create_server(("127.0.0.1", 0))
        # The stated rate is above the real one, so that GStreamer never holds a frame back.
        self.source = (
            f"tcpclientsrc host=127.0.0.1 port={self._server.getsockname()[1]} blocksize=1000000"
            f" ! rawvideoparse format=rgb width={WIDTH} height={HEIGHT} framerate={2 * FPS}/1"
        )
        threading.Thread(target=self._serve, daemon=True).start()

    def close(self):
        self._server.shutdown(socket.SHUT_RDWR)
        self._server.close()

    def corners(self, when=None):
        """The target's corners at a time of `time.monotonic`, from 0 to 1 across the picture."""
        x, y = self.path((when or time.monotonic()) - self._start)
        left, top = x - self.pan[0] - TARGET_W / 2, y - self.pan[1] - TARGET_H / 2
        return left / WIDTH, top / HEIGHT, (left + TARGET_W) / WIDTH, (top + TARGET_H) / HEIGHT

    def centre(self):
        left, top, right, bottom = self.corners()
        return (left + right) / 2, (top + bottom) / 2

    def _frame(self):
        x, y = (int(np.clip(MARGIN + offset, 0, 2 * MARGIN)) for offset in self.pan)
        frame = GROUND[y : y + HEIGHT, x : x + WIDTH].copy()
        left, top, _, _ = self.corners()
        left, top = round(left * WIDTH), round(top * HEIGHT)
        if 0 <= left <= WIDTH - TARGET_W and 0 <= top <= HEIGHT - TARGET_H:
            np.copyto(frame[top : top + TARGET_H, left : left + TARGET_W], CAR, where=CAR_MASK)
        if self.noisy:
            frame ^= self._noise.integers(2, size=(WIDTH, 3), dtype=np.uint8)
        return frame

    def _serve(self):
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self._film, args=self._server.accept()[:1], daemon=True).start()

    def _film(self, viewer):
        with viewer, contextlib.suppress(OSError):
            while self._server.fileno() != -1:
                if not self.frozen:
                    viewer.sendall(self._frame())
                time.sleep(1 / FPS - time.monotonic() % (1 / FPS))
