//! A crop on its way to the device. Only its 8-bit pixels are uploaded.

use tch::{Device, Kind, Tensor};

use super::{BOX_MAP_CHANNELS, CropConfig, Network, box_map};
use crate::{
    frame::{Frame, Pixel},
    geometry::{CropWindow, Rect},
    ops::upload,
};

pub struct CropInput {
    pub config: CropConfig,
    pixels: Vec<Pixel>,
    crop: Tensor,
    pub box_map: Tensor,
    kind: Kind,
}

impl CropInput {
    pub fn new(config: CropConfig, kind: Kind, device: Device) -> Self {
        Self {
            config,
            kind,
            pixels: vec![Pixel::default(); config.pixels()],
            crop: Tensor::zeros([1, config.px, config.px, 4], (Kind::Uint8, device)),
            box_map: Tensor::zeros([1, config.grid(), config.grid(), BOX_MAP_CHANNELS], (Kind::Float, device)),
        }
    }

    pub fn load(&mut self, frame: &Frame, window: &CropWindow) {
        frame.crop_into(&window.bounds(), self.config.px as usize, &mut self.pixels);
        upload(&mut self.crop, self.pixels.as_flattened());
    }

    pub fn load_around(&mut self, frame: &Frame, target: &Rect) {
        self.load(frame, &CropWindow::around(target, self.config.context));
        upload(&mut self.box_map, &box_map(&self.config, target.size()));
    }

    pub fn tokens(&self, network: &Network) -> Tensor {
        network.tokeniser.forward(&self.crop, self.kind)
    }
}
