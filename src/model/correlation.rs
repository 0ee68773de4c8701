//! Each search token's cosine to every token of the template and of the recent views.
//!
//! The paper fuses the template as one pooled token, which a network as small as `flight` cannot match detail from.

use anyhow::Result;
use tch::Tensor;

use super::{
    Config,
    parameters::{Layer, Scope},
};
use crate::ops::{self, Conv};

const HIDDEN: i64 = 128;
/// What a cosine of 1 becomes, so that the layers after it start with inputs near unit size.
const COSINE_GAIN: f64 = 4.0;

pub struct Correlation {
    projection: Conv,
    expand: Conv,
    neighbours: Conv,
    output: Conv,
    key_scale: f64,
}

impl Correlation {
    pub fn new(config: &Config, width: i64, scope: &Scope) -> Result<Self> {
        let keys = config.template.grid().pow(2) + config.view.grid().pow(2);
        Ok(Self {
            projection: scope.conv("projection", Layer::linear(config.width, width))?,
            expand: scope.conv("expand", Layer::linear(keys, HIDDEN).relu())?,
            neighbours: scope.conv("neighbours", Layer::depthwise(HIDDEN, 3, 1).relu())?,
            output: scope.conv("output", Layer::linear(HIDDEN, config.width))?,
            key_scale: COSINE_GAIN / width as f64,
        })
    }

    /// `[crops, grid, grid, width]` to what is compared of each token, `[crops, tokens, projected width]`.
    fn directions(&self, tokens: &Tensor) -> Tensor {
        ops::rms_norm(&self.projection.apply(tokens)).flatten(1, 2)
    }

    /// `[crops, grid, grid, width]` to `[crops, tokens, projected width]`.
    pub fn keys(&self, tokens: &Tensor) -> Tensor {
        self.directions(tokens) * self.key_scale
    }

    /// `keys` holds, for each frame, the template's keys and then the view's. Also gives the tokens' directions.
    pub fn forward(&self, tokens: &Tensor, keys: &Tensor) -> (Tensor, Tensor) {
        let (grid, directions) = (tokens.size()[1], self.directions(tokens));
        let cosines = ops::reshape(&ops::dots(&directions, keys), [tokens.size()[0], grid, grid, -1]);
        (self.output.apply_onto(&self.neighbours.apply(&self.expand.apply(&cosines)), tokens), directions)
    }
}
