//! Makes short films with known truth, from stills and from real video.

mod dice;
mod framing;
mod hazards;
mod layer;
mod picture;
mod props;
mod shot;
mod sprite;
mod staging;
mod tone;

use anyhow::{Context, Result};
pub use dice::Dice;
pub use framing::reframe;
pub use picture::Picture;
pub use props::Props;
use props::Subject;
pub use shot::Shot;
pub use staging::Scene;

/// A scene of `count` shots, two or more, from a set drawn by its weight.
pub fn scene<'a>(props: &mut Props<'a>, count: usize) -> Result<Scene<'a>> {
    let (library, dice) = (props.library, &mut props.dice);
    let stills: f32 = library.stills.iter().map(|set| set.recipe.weight).sum();
    let videos: f32 = library.videos.iter().map(|set| set.recipe.weight).sum();
    let mut scene = if dice.chance(videos / (stills + videos)) {
        let set = dice.weighted(&library.videos, |set| set.recipe.weight).context("no set has any weight")?;
        staging::from_video(props, set, count)?
    } else {
        let set = dice.weighted(&library.stills, |set| set.recipe.weight).context("no set has any weight")?;
        if dice.chance(set.recipe.pasted)
            && let Some(&id) = dice.pick(&set.outlined)
        {
            staging::pasted(props, Subject { set, id }, count)?
        } else {
            let subject = Subject::any(set, dice);
            staging::in_place(props, subject, count)?
        }
    };
    hazards::add_all(props, &mut scene)?;
    Ok(scene)
}
