//! Track attention (eq. 7 and 8): one query, from the retrieval memory, against every token.
//!
//! It needs only tokens and a [`Memory`](super::Memory), so it plugs into any token model; see
//! `examples/plug_in_attention.rs`.

use anyhow::Result;
use tch::Tensor;

use super::parameters::{Layer, Scope};
use crate::ops::{self, Conv, Normed};

pub struct TrackAttention {
    hidden: Conv,
    query: Conv,
    /// `[heads, width / heads, width]`.
    key: Tensor,
    value: Conv,
}

impl TrackAttention {
    /// For tokens of `width` channels, a multiple of `heads`, and memory entries of `embedding` values.
    pub fn new(width: i64, heads: i64, embedding: i64, scope: &Scope) -> Result<Self> {
        let deviation = (width as f32).sqrt().recip();
        Ok(Self {
            hidden: scope.conv("hidden", Layer::linear(embedding, width).silu())?,
            query: scope.conv("query", Layer::linear(width, width))?,
            key: scope.tensor("key", &[heads, width / heads, width], |_, normal| deviation * normal)?,
            value: scope.conv("value", Layer::linear(width, width).quiet())?,
        })
    }

    /// The mean of the retrieved entries, `[batch, embedding]`, to a query `[batch, heads, width]`.
    ///
    /// The key projection is folded into the query, which changes far less often than the tokens do.
    pub fn query(&self, retrieved: &Tensor) -> Tensor {
        let (heads, head_width) = (self.key.size()[0], self.key.size()[1]);
        let query = self.query.apply(&self.hidden.apply(&ops::rms_norm(retrieved))).view([-1, heads, head_width]);
        let folded = query.transpose(0, 1).bmm(&self.key.to_kind(retrieved.kind()));
        (folded.transpose(0, 1) / (head_width as f64).sqrt()).contiguous()
    }

    /// Takes and gives `[batch, ..., width]`.
    ///
    /// The paper sums the weighted values, which loses position. Here each token keeps its own, as a residual.
    pub fn forward(&self, tokens: &Tensor, query: &Tensor) -> Tensor {
        let shape = tokens.size();
        let tokens = ops::reshape(tokens, [shape[0], -1, shape[shape.len() - 1]]);
        let normed = Normed::new(&tokens);
        ops::reshape(&ops::attend(&normed.through(&self.value), &normed.dots(query), &tokens), &shape)
    }
}
